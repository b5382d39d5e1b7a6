package main

import (
	"errors"
	"image/color"
	"math"
	"os"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// glyphs distinguish the peers by shape as well as by colour (Okabe and Ito's palette).
var glyphs = []draw.GlyphStyle{
	{Shape: draw.RingGlyph{}, Color: color.Black},
	{Shape: draw.BoxGlyph{}, Color: color.RGBA{0x56, 0xb4, 0xe9, 0xff}},
	{Shape: draw.CircleGlyph{}, Color: color.RGBA{0x00, 0x72, 0xb2, 0xff}},
	{Shape: draw.PyramidGlyph{}, Color: color.RGBA{0x00, 0x9e, 0x73, 0xff}},
	{Shape: draw.CircleGlyph{}, Color: color.RGBA{0xe6, 0x9f, 0x00, 0xff}},
	{Shape: draw.BoxGlyph{}, Color: color.RGBA{0xcc, 0x79, 0xa7, 0xff}},
	{Shape: draw.PyramidGlyph{}, Color: color.RGBA{0xd5, 0x5e, 0x00, 0xff}},
	{Shape: draw.SquareGlyph{}, Color: color.Black},
	{Shape: draw.TriangleGlyph{}, Color: color.Black},
	{Shape: draw.PlusGlyph{}, Color: color.Black},
	{Shape: draw.CrossGlyph{}, Color: color.Black},
	{Shape: draw.RingGlyph{}, Color: color.RGBA{0xd5, 0x5e, 0x00, 0xff}},
	{Shape: draw.SquareGlyph{}, Color: color.RGBA{0x00, 0x72, 0xb2, 0xff}},
}

// A chart has a line for each timed workload. On that line, each peer has a glyph at the ratio
// of its time to leaseq's.
type chart struct {
	lines  []plot.Tick // from the top down
	peers  []string
	ratios map[string]plotter.XYs
}

func (res *results) chart() chart {
	c := chart{ratios: map[string]plotter.XYs{}}
	var y float64
	for _, s := range res.sections {
		for _, w := range s.workloads {
			row := &w.rows[0]
			if row.unit != duration && row.unit != rate {
				continue
			}
			y--
			c.lines = append(c.lines, plot.Tick{Value: y, Label: row.label})
			for _, p := range w.peers {
				if ratio, ok := res.ratio(cell{row, p.name}); ok {
					if c.ratios[p.name] == nil {
						c.peers = append(c.peers, p.name)
					}
					c.ratios[p.name] = append(c.ratios[p.name], plotter.XY{X: ratio, Y: y})
				}
			}
		}
		y -= 0.7 // A gap between sections.
	}
	return c
}

// drawChart writes the chart as SVG.
func (res *results) drawChart(path string) error {
	c := res.chart()
	if len(c.peers) == 0 {
		return errors.New("the chart needs a timed workload with leaseq and another peer")
	}
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	p := plot.New()
	p.Title.Text = "How many times faster leaseq is than each peer. Left of the line, the peer is faster."
	p.Title.Padding = 8
	p.X.Scale = plot.LogScale{}
	p.X.Tick.Marker = plot.TickerFunc(powersOfTen)
	p.Y.Tick.Marker = plot.ConstantTicks(c.lines)
	p.Y.Tick.Length, p.Y.Width, p.Y.Padding = 0, 0, 12
	legend := plot.NewLegend()
	legend.Top, legend.Left, legend.Padding, legend.YOffs = true, true, 6, -2*lineHeight
	legend.TextStyle.Font.Size = p.Y.Tick.Label.Font.Size

	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{0xdd}, color.Gray{0xdd}
	breakEven, err := plotter.NewLine(plotter.XYs{{X: 1, Y: -0.5}, {X: 1, Y: c.lines[len(c.lines)-1].Value - 0.5}})
	if err != nil {
		return err
	}
	p.Add(grid, breakEven)
	for i, name := range c.peers {
		dots, err := plotter.NewScatter(c.ratios[name])
		if err != nil {
			return err
		}
		dots.GlyphStyle = glyphs[i%len(glyphs)]
		dots.Radius = 4
		p.Add(dots)
		legend.Add(name, dots)
	}
	p.X.Min, p.X.Max = p.X.Min/1.5, p.X.Max*1.5
	return writeSVG(path, p, legend, max(len(c.lines), len(c.peers)))
}

const (
	chartWidth  = 9 * vg.Inch
	legendWidth = 1.3 * vg.Inch
	margin      = 12 // points
	lineHeight  = 20 // points
)

// writeSVG writes the plot with the legend beside it. The background is white so that the
// chart is readable on a dark page.
func writeSVG(path string, p *plot.Plot, legend plot.Legend, lines int) error {
	svg := vgsvg.New(chartWidth, vg.Inch+vg.Length(lines)*lineHeight)
	page := draw.New(svg)
	page.SetColor(color.White)
	page.Fill(page.Path())
	p.Draw(draw.Crop(page, margin, -legendWidth, margin, -margin))
	legend.Draw(draw.Crop(page, chartWidth-legendWidth, 0, 0, 0))
	var text strings.Builder
	if _, err := svg.WriteTo(&text); err != nil {
		return err
	}
	// The viewer supplies the font, and Arial has the same widths.
	portable := strings.ReplaceAll(text.String(), "Liberation Sans", "Liberation Sans,Arial,sans-serif")
	return os.WriteFile(path, []byte(portable), 0o644)
}

func powersOfTen(low, high float64) []plot.Tick {
	var ticks []plot.Tick
	for exponent := math.Ceil(math.Log10(low)); exponent <= math.Log10(high); exponent++ {
		v := math.Pow(10, exponent)
		ticks = append(ticks, plot.Tick{Value: v, Label: rounded(v) + "×"})
	}
	return ticks
}
