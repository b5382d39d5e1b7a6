package index

// Spares keeps a few freed values for reuse, so that steady traffic makes no garbage.
// The zero Spares is empty and ready to use.
type Spares[V any] struct {
	free [16]*V
	n    int
}

// New returns a pointer to a zero V.
func (s *Spares[V]) New() *V {
	if s.n == 0 {
		return new(V)
	}
	s.n--
	v := s.free[s.n]
	s.free[s.n] = nil
	return v
}

// Free takes back a value that nothing will use again.
func (s *Spares[V]) Free(v *V) {
	if s.n < len(s.free) {
		var zero V
		*v = zero
		s.free[s.n] = v
		s.n++
	}
}
