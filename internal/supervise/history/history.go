package history

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rankshim/rankshim/internal/supervise/control"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// History is also the JSON form of --status DIR.
type History struct {
	Attempts []*Attempt `json:"attempts"`
	Lost
	Nodes   map[string]int `json:"blamed_nodes"`
	Unknown []string       `json:"unknown"`

	rows []*Attempt // with the starts that failed
}

// Lost is in seconds. An attempt's includes the wait for the next one.
type Lost struct {
	Total      float64 `json:"lost_seconds"`
	Hung       float64 `json:"hung_seconds"`
	Restarting float64 `json:"restarting_seconds"`
	Queued     float64 `json:"queued_seconds"`
	Work       float64 `json:"work_seconds"`
}

// Attempt leaves out what is not on record.
type Attempt struct {
	Launch string `json:"launch"`
	control.Attempt
	Start      time.Time           `json:"start,omitzero"`
	End        time.Time           `json:"end,omitzero"`
	Nodes      string              `json:"nodes,omitempty"`
	Checkpoint *control.Checkpoint `json:"checkpoint,omitempty"`
	Status     *int                `json:"status,omitempty"`
	Cause      string              `json:"cause,omitempty"`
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
	if v.Replaced != "" {
		a.Cause += "; replaced " + v.Replaced
	}
}

func (h *History) unknown(format string, args ...any) {
	h.Unknown = append(h.Unknown, fmt.Sprintf(format, args...))
}

func (h *History) account(launches []*launch) {
	latest, lastAttempt := map[string]*launch{}, map[string]*Attempt{} // by Slurm job
	unrelated := false
	for i, l := range launches {
		before, previous := latest[l.job], lastAttempt[l.job]
		queued := 0.0
		if before != nil && l.job != "" && (before.requeued || l.requeues > before.requeues) {
			queued = seconds(before.last, l.first)
		} else {
			previous, unrelated = nil, i > 0
		}
		for _, a := range l.rows {
			for _, node := range slices.Compact(a.blamed) {
				h.Nodes[node]++
			}
			h.rows = append(h.rows, a)
			if a.failedToStart() {
				continue
			}
			if previous != nil {
				previous.resumedBy(a, queued)
			}
			h.Attempts, previous, queued = append(h.Attempts, a), a, 0
		}
		if previous != nil && !previous.End.IsZero() {
			previous.Queued += queued
		}
		latest[l.job], lastAttempt[l.job] = l, previous
	}
	delete(h.Nodes, "")
	var untimed, endless, unsaved int
	for _, a := range h.Attempts {
		a.Total = a.Hung + a.Restarting + a.Queued + a.Work
		h.Lost = Lost{h.Total + a.Total, h.Hung + a.Hung, h.Restarting + a.Restarting, h.Queued + a.Queued, h.Work + a.Work}
		switch {
		case a.Start.IsZero() || a.End.IsZero() && a.Status != nil:
			untimed++
		case a.End.IsZero():
			endless++
			if !a.hungSince.IsZero() {
				a.Cause = "hung since " + clock(a.hungSince) + ": " + a.hang
			}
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
	if unrelated {
		h.unknown("why a launch followed another with no requeue on record; the time between them is not counted")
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

// Text fits on one screen, unless all attempts are asked for.
func (h *History) Text(all bool) string {
	const mostRows = 14
	var text strings.Builder
	rows := []string{"ATTEMPT\tSTARTED (" + time.Now().Format("MST") + ")\tRAN\tLOST\tNODES\tEND"}
	for i, a := range h.rows {
		number, started, ran, lost := "-", "-", "-", "-"
		if !a.failedToStart() {
			number = fmt.Sprint(slices.Index(h.Attempts, a) + 1)
		}
		if !a.Start.IsZero() {
			started = clock(a.Start)
			if !a.End.IsZero() {
				ran, lost = span(seconds(a.Start, a.End)), span(a.Total)
			}
		}
		if all || i >= len(h.rows)-mostRows {
			cells := []string{number, started, ran, lost, cmp.Or(words.Cell(a.Nodes), "-"), cmp.Or(a.Cause, "none on record")}
			rows = append(rows, strings.Join(cells, "\t"))
		}
	}
	text.WriteString(words.Table(rows))
	if !all && len(h.rows) > mostRows {
		fmt.Fprintf(&text, "and %d earlier, which --verbose shows\n", len(h.rows)-mostRows)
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
