package torchrun

// What a worker gets, and what becomes of its output.

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/roster"
	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/words"
)

type output struct {
	redirects, tee streams
	shown          []int // local ranks; nil for all
}

// streams has torchrun's numbers by local rank: 1 is stdout, 2 stderr and 3 both.
type streams map[int]int

const everyRank = -1

func parseStreams(v value) (streams, error) {
	if all, ok := words.Int(cmp.Or(v.text, "0"), 0, 3); ok && all == 0 {
		return nil, nil
	} else if ok {
		return streams{everyRank: all}, nil
	}
	s := streams{}
	for item := range strings.SplitSeq(v.text, ",") {
		first, second, _ := strings.Cut(item, ":")
		rank, rankOK := words.Int(first, 0, plan.MaxProcesses)
		stream, streamOK := words.Int(second, 0, 3)
		s[rank] = stream
		if !rankOK || !streamOK {
			return nil, fmt.Errorf("%s is not 0, 1 (stdout), 2 (stderr) or 3 (both), or those by local rank, as in 0:1,1:3", v)
		}
	}
	return s, nil
}

func (s streams) has(localRank int, stderr bool) bool {
	chosen := s[everyRank] | s[localRank]
	return stderr && chosen&2 != 0 || !stderr && chosen&1 != 0
}

func (l *Launch) takeOutput() (err error) {
	if filter := l.line["local-ranks-filter"]; filter.text != "" {
		l.shown, err = hostlist.ParseRanges(filter.text)
		if err != nil || len(l.shown) == 0 {
			return fmt.Errorf("%s is not a list of ranks such as 0 or 0,4-7", filter)
		}
	}
	if l.redirects, err = parseStreams(l.line["redirects"]); err == nil {
		l.tee, err = parseStreams(l.line["tee"])
	}
	return err
}

// keepLogs gives --redirects and --tee a temporary folder, as torchrun does.
func (l *Launch) keepLogs() (err error) {
	switch {
	case l.LogDir == os.DevNull:
		l.LogDir = ""
	case l.LogDir != "" || l.DryRun || l.redirects == nil && l.tee == nil:
	default:
		if l.LogDir, err = os.MkdirTemp("", "torchelastic_"); err != nil {
			return fmt.Errorf("--redirects and --tee need a folder for the logs: %w; give --log-dir", err)
		}
		if l.redirects != nil {
			l.Notes = append(l.Notes, "redirected output is in "+os.TempDir()+"/torchelastic_* on each node; --log-dir chooses the place")
		}
	}
	return nil
}

func (l *Launch) role() string { return cmp.Or(l.line["role"].text, "default") }

func (l *Launch) show(worker roster.Process, stderr bool) (tag string, hide bool) {
	switch {
	case l.shown != nil && !slices.Contains(l.shown, worker.LocalRank):
		return "", true
	case !l.tee.has(worker.LocalRank, stderr):
		return "", l.redirects.has(worker.LocalRank, stderr)
	}
	host, _ := os.Hostname()
	macros := map[string]string{"$": "$", "role_name": l.role(), "hostname": host, "rank": strconv.Itoa(worker.Index),
		"local_rank": strconv.Itoa(worker.LocalRank)}
	template := cmp.Or(l.line["log-line-prefix-template"].text, os.Getenv("TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE"),
		"[${role_name}${local_rank}]:")
	return regexp.MustCompile(`\$(\$|\w+|\{\w+\})`).ReplaceAllStringFunc(template, func(macro string) string {
		return cmp.Or(macros[strings.Trim(macro[1:], "{}")], macro)
	}), false
}

func (l *Launch) setEnv(env *environ.Env, runID string, localSize int) {
	env.From("as torchrun does").Set("ROLE_NAME", l.role())
	env.Set("TORCHELASTIC_RUN_ID", cmp.Or(l.runID, "rankshim-"+runID))
	switch {
	case os.Getenv("OMP_NUM_THREADS") != "":
	case localSize > 1:
		env.Set("OMP_NUM_THREADS", "1")
	default:
		env.Unset("OMP_NUM_THREADS")
	}
}
