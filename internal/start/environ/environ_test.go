package environ

import (
	"fmt"
	"slices"
	"testing"
)

func TestOrderIsKept(t *testing.T) {
	e := New([]string{"A=1", "B=2", "PMI_X=3"})
	copied := e.Clone()
	e.Unset("A")
	e.UnsetPrefix("PMI_")
	e.Set("B", "4")
	e.Default("A", "5")
	if !slices.Equal(e.List(), []string{"B=4", "A=5"}) || len(e.Changes()) != 3 || copied.Get("A") != "1" {
		t.Errorf("got %q after %v, and the copy has %q", e.List(), e.Changes(), copied.List())
	}
}

// A config may have thousands of keys. The time a key must not grow with their number.
func BenchmarkSet(b *testing.B) {
	for _, keys := range []int{1000, 20000} {
		b.Run(fmt.Sprint(keys), func(b *testing.B) {
			for b.Loop() {
				e := New(nil)
				for key := range keys {
					e.SetInt(fmt.Sprint("KEY", key), key)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*keys), "ns/key")
		})
	}
}
