package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/start/plan"
)

func TestFiveHundredNodesFitAScreen(t *testing.T) {
	survey := &plan.CheckReport{Launcher: "slurm", WorldSize: 1000, MasterAddr: "n0", MasterPort: 20000, MasterWhy: "why"}
	for i := range 500 {
		survey.Nodes = append(survey.Nodes, plan.NodeReport{
			Name: fmt.Sprint("n", i), Address: fmt.Sprintf("10.0.%d.%d", i/250, i%250+1), Ranks: []int{2 * i, 2*i + 1},
			GPUs: 2, Visible: []int{2, 2}, CPUs: []int{8, 8}, Late: float64(i) / 1000,
		})
	}
	survey.Nodes[7].CPUs[1], survey.Nodes[300].Late = 1, 40
	want := `NODES                 RANKS                ADDRESS                 RANKS/NODE  GPUS/NODE  GPUS/RANK  CPUS/RANK  LATE
n[0-6,8-299,301-499]  0-13,16-599,602-999  10.0.0.[1-7,9-250],...  2           2          2          8          0.50s
n7                    14-15                10.0.0.8                2           2          2          1-8        0.01s
n300                  600-601              10.0.1.51               2           2          2          8          40.00s`
	got, _, _ := strings.Cut(checkText(survey), "\n\n")
	if strings.Join(strings.Fields(got), " ") != strings.Join(strings.Fields(want), " ") {
		t.Errorf("want\n%s\ngot\n%s", want, got)
	}
}
