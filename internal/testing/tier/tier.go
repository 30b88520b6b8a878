// Package tier tells a test which of the three runs of scripts/test it is in:
//
//	--short    go test -short: no root, and about a minute
//	(default)  what CI runs: the same inputs every time
//	--all      second versions of launchers, long repeats, planted bugs, and a fresh seed
package tier

import (
	"flag"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
)

// All is true under scripts/test --all.
func All() bool { return os.Getenv("RANKSHIM_TEST_ALL") != "" }

// OnlyInAll skips the test in the other tiers.
func OnlyInAll(t testing.TB) {
	t.Helper()
	if !All() {
		t.Skip("for scripts/test --all")
	}
}

// Pick returns a number of repeats for this tier.
func Pick(usual, all int) int {
	if All() {
		return all
	}
	return usual
}

// Seed is $RANKSHIM_TEST_SEED, which scripts/test --all chooses and prints, or else 1.
func Seed() uint64 {
	seed, _ := strconv.ParseUint(os.Getenv("RANKSHIM_TEST_SEED"), 10, 64)
	return max(seed, 1)
}

// Random returns a source that follows from Seed.
func Random() *rand.Rand { return rand.New(rand.NewPCG(Seed(), 2)) }

// SeedRapid gives package rapid the seed, unless the command line gives it one.
func SeedRapid() {
	if flag.Lookup("rapid.seed").Value.String() == "0" {
		_, _ = flag.Set("rapid.seed", strconv.FormatUint(Seed(), 10)), flag.Set("rapid.nofailfile", "true")
	}
}
