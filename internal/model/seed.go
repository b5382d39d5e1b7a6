package model

import "flag"

// SetDefaults seeds rapid, so that runs repeat, and sets its number of runs. Call it from init.
// Flags on the command line still win: to explore, pass -rapid.seed=0 and a large -rapid.checks.
func SetDefaults(checks string) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": checks, "rapid.steps": "60"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}
