package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/supervise/policy"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// History is also the JSON form of --status DIR.
type History struct {
	Runs     []*Run     `json:"runs"`
	Attempts []*Attempt `json:"attempts"` // of all the runs
	Lost
	Nodes   map[string]int `json:"blamed_nodes"`
	Unknown []string       `json:"unknown"`
}

// Lost is in seconds. An attempt's includes the wait for the next one.
type Lost struct {
	Total      float64 `json:"lost_seconds"`
	Hung       float64 `json:"hung_seconds"`
	Restarting float64 `json:"restarting_seconds"`
	Queued     float64 `json:"queued_seconds"`
	Work       float64 `json:"work_seconds"`
}

func (l Lost) plus(more Lost) Lost {
	return Lost{l.Total + more.Total, l.Hung + more.Hung, l.Restarting + more.Restarting, l.Queued + more.Queued, l.Work + more.Work}
}

// Attempt leaves out what is not on record.
type Attempt struct {
	Run    int    `json:"run"` // its index in runs
	Launch string `json:"launch"`
	control.Attempt
	Start      time.Time          `json:"start,omitzero"`
	End        time.Time          `json:"end,omitzero"`
	Nodes      string             `json:"nodes,omitempty"`
	Checkpoint *policy.Checkpoint `json:"checkpoint,omitempty"`
	Status     *int               `json:"status,omitempty"`
	Cause      string             `json:"cause,omitempty"`
	Lost

	signal, hang string
	hungSince    time.Time
	hangs        [][2]time.Time
	blamed       []string
	ran          bool // by its verdict, though the line of its start may be lost
	workKnown    bool
}

func (a *Attempt) failedToStart() bool { return a.Start.IsZero() && !a.End.IsZero() && !a.ran }

func seconds(from, to time.Time) float64 {
	if from.IsZero() || to.Before(from) {
		return 0
	}
	return to.Sub(from).Round(time.Millisecond).Seconds()
}

func (a *Attempt) endHang(at time.Time) {
	a.Hung += seconds(a.hungSince, at)
	a.hangs, a.hungSince = append(a.hangs, [2]time.Time{a.hungSince, at}), time.Time{}
}

func (a *Attempt) conclude(v control.Verdict) {
	a.Status, a.Cause, a.ran = &v.Status, "succeeded", true
	signal := cmp.Or(v.Signal, a.signal)
	if f := v.Failure; f != nil {
		a.Cause = strings.TrimSuffix(f.Name+" on "+f.Node, " on ") + " " + f.How
		a.ran = f.Role != "" && !strings.HasPrefix(f.How, control.HowNotStarted) && !f.Vanished
		signal = v.Signal
		if v.Hang != nil && a.hang != "" {
			a.Cause = "hung: " + a.hang
		}
		if signal == "" {
			a.blamed = []string{f.Node}
		}
	}
	for i, e := range v.Evidence {
		if i == 0 {
			a.Cause, a.blamed = "on "+cmp.Or(e.Node, "every node")+", "+e.What, nil
		}
		a.blamed = append(a.blamed, e.Node)
	}
	if signal != "" {
		a.Cause = "after " + signal + ", " + a.Cause
	}
	if v.FailedTwice != "" {
		a.Cause += "; twice from " + v.FailedTwice
	}
	if v.Replaced != "" {
		a.Cause += "; replaced " + v.Replaced
	}
}

func (h *History) unknown(format string, args ...any) {
	h.Unknown = append(h.Unknown, fmt.Sprintf(format, args...))
}

// addRun counts the time between a run's attempts.
func (h *History) addRun(r *Run) {
	var previous *Attempt
	for i, l := range r.launches {
		queued := 0.0
		if i > 0 {
			queued = seconds(r.launches[i-1].last, l.first)
		}
		for _, a := range l.rows {
			for _, node := range slices.Compact(a.blamed) {
				h.Nodes[node]++
			}
			r.rows, a.Run = append(r.rows, a), len(h.Runs)
			if a.failedToStart() {
				continue
			}
			if previous != nil {
				previous.resumedBy(a, queued)
			}
			h.Attempts, previous, queued = append(h.Attempts, a), a, 0
			r.Attempts++
		}
		if previous != nil && !previous.End.IsZero() {
			previous.Queued += queued
		}
	}
	for _, a := range r.rows {
		if !a.failedToStart() {
			a.Total = a.Hung + a.Restarting + a.Queued + a.Work
			r.Lost = r.plus(a.Lost)
		}
		if a.End.IsZero() && !a.hungSince.IsZero() {
			a.Cause = "hung since " + clock(a.hungSince) + ": " + a.hang
		}
		r.Status, r.Cause = a.Status, a.Cause
	}
	h.Runs, h.Lost = append(h.Runs, r), h.plus(r.Lost)
}

func (h *History) account(launches []*launch) {
	for _, r := range groupRuns(launches) {
		h.addRun(r)
	}
	delete(h.Nodes, "")
	var untimed, endless, unsaved int
	for _, a := range h.Attempts {
		switch {
		case a.Start.IsZero() || a.End.IsZero() && a.Status != nil:
			untimed++
		case a.End.IsZero():
			endless++
		case (*a.Status != 0 || a.Queued > 0) && !a.workKnown:
			unsaved++
		}
	}
	if untimed > 0 {
		h.unknown("the times of %d of the attempts, which are not on record", untimed)
	}
	if endless > 0 {
		h.unknown("the end of %d of the attempts: still running, or killed with no verdict", endless)
	}
	if unsaved > 0 {
		h.unknown("the work lost in %d of the attempts; only a restart or requeue with --checkpoint shows that", unsaved)
	}
}

// resumedBy counts what was lost before the next attempt began, of which queued was spent in the queue.
func (a *Attempt) resumedBy(next *Attempt, queued float64) {
	if a.End.IsZero() || a.Launch == next.Launch && a.Runner != next.Runner {
		return
	}
	a.Queued += queued
	a.Restarting = max(seconds(a.End, next.Start)-a.Queued, 0)
	a.workKnown = next.Checkpoint != nil && !a.Start.IsZero()
	if a.workKnown {
		from := slices.MaxFunc([]time.Time{a.Start, next.Checkpoint.Saved}, time.Time.Compare)
		a.Work = seconds(from, a.End)
		for _, hang := range a.hangs { // which is counted already
			a.Work = max(a.Work-min(seconds(hang[0], hang[1]), seconds(from, hang[1])), 0)
		}
	}
}

func clock(t time.Time) string { return t.Local().Format("Jan 02 15:04:05") }

func span(seconds float64) string { return words.Span(time.Duration(seconds * float64(time.Second))) }

const noEnd = "none on record"

// table fits on one screen, unless all attempts are asked for.
func (r *Run) table(all bool) string {
	const mostRows = 14
	rows, count := []string{"ATTEMPT\tSTARTED (" + time.Now().Format("MST") + ")\tRAN\tLOST\tNODES\tEND"}, 0
	for i, a := range r.rows {
		number, started, ran, lost := "-", "-", "-", "-"
		if !a.failedToStart() {
			count++
			number = fmt.Sprint(count)
		}
		if !a.Start.IsZero() {
			started = clock(a.Start)
		}
		if !a.Start.IsZero() && !a.End.IsZero() {
			ran, lost = span(seconds(a.Start, a.End)), span(a.Total)
		}
		if all || i >= len(r.rows)-mostRows {
			cells := []string{number, started, ran, lost, cmp.Or(words.Cell(a.Nodes), "-"), cmp.Or(a.Cause, noEnd)}
			rows = append(rows, strings.Join(cells, "\t"))
		}
	}
	if !all && len(r.rows) > mostRows {
		rows = append(rows, fmt.Sprintf("and %d earlier, which --verbose shows", len(r.rows)-mostRows))
	}
	return words.Table(rows)
}

// Text shows the attempts of a single run. Several runs get a row each, and a run with several attempts gets its table too.
func (h *History) Text(all bool) string {
	var text strings.Builder
	if len(h.Runs) == 1 {
		text.WriteString(h.Runs[0].table(all))
	} else {
		text.WriteString(h.runsTable() + "\n")
		for _, r := range h.Runs {
			if all || len(r.rows) > 1 {
				text.WriteString(r.name() + ":\n" + r.table(all) + "\n")
			}
		}
	}
	byCount := map[int][]string{}
	for node, count := range h.Nodes {
		byCount[count] = append(byCount[count], node)
	}
	for _, count := range slices.Backward(slices.Sorted(maps.Keys(byCount))) {
		if count > 1 {
			fmt.Fprintf(&text, "named in %d failures: %s\n", count, hostlist.Fold(byCount[count]))
		}
	}
	for _, what := range h.Unknown {
		text.WriteString("not known: " + what + "\n")
	}
	total := fmt.Sprintf("%s (hung %s, restarting %s, queued %s", span(h.Total), span(h.Hung), span(h.Restarting), span(h.Queued))
	if slices.ContainsFunc(h.Attempts, func(a *Attempt) bool { return a.workKnown }) {
		total += ", work since a checkpoint " + span(h.Work)
	}
	switch {
	case !slices.ContainsFunc(h.Attempts, func(a *Attempt) bool { return !a.Start.IsZero() }):
		return text.String() + "lost: not known\n"
	case len(h.Unknown) > 0:
		return text.String() + "lost: at least " + total + ")\n"
	}
	return text.String() + "lost: " + total + ")\n"
}
