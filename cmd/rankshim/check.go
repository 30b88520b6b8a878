package main

// --check: one table from rank 0. Nodes that are alike share a row, so that the
// odd one stands out.

import (
	"fmt"
	"slices"

	"github.com/rankshim/rankshim/internal/start"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// oddlyLate is how far behind most nodes one must be to get a row of its own.
const oddlyLate = 2.0 // seconds

func showCheck(l *start.Launch, report *plan.CheckReport) error {
	if report == nil {
		return nil
	}
	text := words.Printable(checkText(report))
	if l.JSON {
		text = words.JSON(report)
	}
	if err := output(text); err != nil {
		return err
	}
	return l.Warn(report.Warnings, nil)
}

func checkText(report *plan.CheckReport) string {
	rows := []string{"NODES\tRANKS\tADDRESS\tRANKS/NODE\tGPUS/NODE\tGPUS/RANK\tCPUS/RANK\tLATE"}
	for _, row := range alike(report.Nodes) {
		var names, addrs []string
		var ranks []int
		late := 0.0
		for _, n := range row {
			names, addrs = append(names, n.Name), append(addrs, n.Address)
			ranks, late = append(ranks, n.Ranks...), max(late, n.Late)
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%.2fs",
			words.Cell(hostlist.Fold(names)), words.Cell(hostlist.Ranges(ranks)), words.Cell(hostlist.Fold(addrs)), shape(row[0]), late))
	}
	return words.Table(rows) + fmt.Sprintf("\nlauncher  %s\nranks     %d\nmaster    %s (%s)\nprotected %s\n",
		report.Launcher, report.WorldSize, environ.Endpoint(report.MasterAddr, report.MasterPort), report.MasterWhy,
		protection[report.ProtectedBy])
}

var protection = map[string]string{
	"secret": "by a secret",
	"kernel": "by the kernel, which admits only your own processes",
	"munge":  "by MUNGE, which admits only your own processes",
	"slurm":  "by Slurm's authentication, which admits only your own processes",
	"home":   "by a private file in your home",
	"none":   "by nothing: another user could join; set RANKSHIM_SECRET",
}

func shape(n plan.NodeReport) string {
	return fmt.Sprintf("%d\t%d\t%s\t%s", len(n.Ranks), n.GPUs, words.Spread(n.Visible), words.Spread(n.CPUs))
}

func alike(nodes []plan.NodeReport) (rows [][]plan.NodeReport) {
	var delays []float64
	for _, n := range nodes {
		delays = append(delays, n.Late)
	}
	slices.Sort(delays)
	usual, index := delays[(len(delays)-1)/2], map[string]int{}
	for _, n := range nodes {
		key := fmt.Sprint(shape(n), n.Late > usual+oddlyLate)
		if _, known := index[key]; !known {
			index[key], rows = len(rows), append(rows, nil)
		}
		rows[index[key]] = append(rows[index[key]], n)
	}
	return rows
}
