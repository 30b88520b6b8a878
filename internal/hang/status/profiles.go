package status

// --sample: where the ranks' time goes, and who stands out.

import (
	"fmt"
	"math"
	"slices"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/sys/words"
)

const (
	// alike is how far a rank's share of any line may be from that of its row's first rank.
	alike      = 0.15
	leastShown = 0.02
	maxLines   = 4 // of one row
)

type profileRow struct {
	ranks []Rank
	slow  bool
}

func (r *Report) addProfiles(ranks []Rank, q Query) string {
	ranks = slices.DeleteFunc(slices.Clone(ranks), func(r Rank) bool { return r.Profile.Samples == 0 || r.Serves })
	if len(ranks) == 0 {
		return "no Python stack could be read; --status without --sample says why\n"
	}
	var profiles []stall.Profile
	for _, rank := range ranks {
		profiles = append(profiles, rank.Profile)
	}
	text, slow := fmt.Sprintf("sampled for %s\n", words.Span(q.Sample)), map[int]bool{}
	for i, s := range stall.SlowRanks(profiles) {
		rank := ranks[s.Position]
		r.Slow, slow[s.Position] = append(r.Slow, rank.Index), true
		if i < maxRows {
			text += fmt.Sprintf("%s spends %.0f%% of its time at %s %s; the others %.0f%%\n",
				rank.Name, 100*s.Share.Share, s.Place(), s.Function, 100*s.Others)
		}
	}
	if len(slow) == 0 {
		text += "no rank stands out\n"
	}
	if !slices.ContainsFunc(profiles, func(p stall.Profile) bool { return !p.Starved() }) {
		text += "all ranks wait for data; the loader may need more workers, or faster storage\n"
	}
	var rows []profileRow
	for i, rank := range ranks {
		at := slices.IndexFunc(rows, func(row profileRow) bool {
			return row.slow == slow[i] && within(row.ranks[0].Profile, rank.Profile) && within(rank.Profile, row.ranks[0].Profile)
		})
		if at < 0 {
			at, rows = len(rows), append(rows, profileRow{slow: slow[i]})
		}
		rows[at].ranks = append(rows[at].ranks, rank)
	}
	lines := []string{"RANKS\tTIME\tWHERE"}
	for _, row := range rows {
		lines = append(lines, row.lines()...)
	}
	return text + table(lines, q.Stacks)
}

func within(a, b stall.Profile) bool {
	return !slices.ContainsFunc(a.Shares, func(s stall.Share) bool { return math.Abs(s.Share-b.At(s.Spot)) > alike })
}

func (row profileRow) lines() (lines []string) {
	var members []stall.Rank
	counts := map[stall.Spot]int{}
	for _, r := range row.ranks {
		members = append(members, r.Rank)
		for _, s := range r.Profile.Shares {
			counts[s.Spot] += int(math.Round(s.Share * float64(r.Profile.Samples)))
		}
	}
	names := words.Cell(stall.Names(members))
	for i, s := range stall.NewProfile(counts).Shares {
		if i == maxLines || i > 0 && s.Share < leastShown {
			break
		}
		why := map[stall.Wait]string{stall.Collective: " (other ranks or the GPU)", stall.Loader: " (data)"}[s.Wait]
		lines, names = append(lines, fmt.Sprintf("%s\t%3.0f%%\t%s %s%s", names, 100*s.Share, s.Place(), s.Function, why)), ""
	}
	return lines
}
