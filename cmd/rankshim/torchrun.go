package main

// Run through a link named torchrun, rankshim translates torchrun's command line
// into its own flags. An option is honoured, or ignored if that cannot change the
// run, or refused with the reason.

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/start/plan"
	"github.com/rankshim/rankshim/internal/start/spec"
	"github.com/rankshim/rankshim/internal/sys/words"
)

const torchrunName = "torchrun"

const torchrunHelp = `Usage: torchrun [OPTION ...] SCRIPT [ARG ...]

This is rankshim, run through a link named torchrun. It takes torchrun's options
and PET_ variables, and runs SCRIPT under PYTHON_EXEC or the python on PATH. Jobs
are not elastic. rankshim's own flags are given as variables, such as
RANKSHIM_DRY_RUN=1; see rankshim --help.

Options:
`

// torchrun is what the command line says beyond the flags.
type torchrun struct {
	spec.Torchrun
	static bool  // the user numbers the nodes
	isHost *bool // of a c10d endpoint, if the user says
}

// readTorchrun is readFlags for torchrun's command line.
func readTorchrun(args []string) (*flags, error) {
	line, rest, problem := parseTorchrun(args)
	f := &flags{torchrun: &torchrun{Torchrun: spec.Torchrun{
		Role: cmp.Or(line["role"].text, "default"), Prefix: os.Getenv("TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE"),
	}}}
	all := f.declare()
	problem = cmp.Or(problem, f.readTwins(), line.refusal(), f.takeNodes(line), f.takeOutput(line), f.takeScript(line, rest))
	f.Help.takeFrom(line["help"])
	f.MaxRestarts.takeFrom(line["max-restarts"])
	f.VirtualLocalRank.takeFrom(line["virtual-local-rank"])
	f.BindCpus.value = f.BindCpus.value || line.has("numa-binding")
	const shutdown = "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"
	f.Grace.takeFrom(torchrunValue{shutdown, os.Getenv(shutdown)})
	f.Grace.takeFrom(line["shutdown-timeout"])
	f.NprocPerNode.takeFrom(line["nproc-per-node"])
	f.NprocPerNode.value = cmp.Or(f.NprocPerNode.value, 1)
	return f, f.validate(cmp.Or(problem, firstMistake(all)))
}

func (o *option[T, P]) takeFrom(v torchrunValue) {
	if v.text != "" {
		o.take(v.source, v.text)
	}
}

func (l torchrunLine) refusal() error {
	for _, r := range []struct {
		name     string
		harmless []string
		why      string
	}{
		{"logs-specs", []string{"default"}, "it names a plug-in of torchrun's; use --log-dir"},
		{"event-log-handler", []string{"null"}, "rankshim has none of torchrun's events; set RANKSHIM_VERBOSE=1"},
		{"duplicate-stdout-filters", nil, useGrep},
		{"duplicate-stderr-filters", nil, useGrep},
		{"numa-binding", []string{"node", "socket", "exclusive", "core-complex"}, "the modes are node, socket, exclusive and core-complex"},
		{"signals-to-handle", []string{"SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"},
			"rankshim passes on SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1 and SIGUSR2, and no others"},
	} {
		if slices.ContainsFunc(split(l[r.name].text), func(item string) bool { return !slices.Contains(r.harmless, item) }) {
			return fmt.Errorf("%s is refused: %s", l[r.name], r.why)
		}
	}
	return nil
}

// takeNodes reads how many nodes there are, and how they find each other.
func (f *flags) takeNodes(l torchrunLine) error {
	nodes := l["nnodes"]
	if least, most, ranged := strings.Cut(nodes.text, ":"); ranged && least != most {
		return fmt.Errorf("%s is refused: rankshim's jobs are not elastic; give one number, or use the real torchrun", nodes)
	} else if ranged {
		nodes.text = least
	}
	f.Nnodes.takeFrom(nodes)
	several := f.Nnodes.value > 1
	backend, endpoint := cmp.Or(l["rdzv-backend"].text, "static"), l["rdzv-endpoint"]
	switch {
	case l.has("standalone") && several:
		return fmt.Errorf("--standalone is for one node, but %s; remove one of them", l["nnodes"])
	case l.has("standalone"):
		return nil
	case backend != "static" && backend != "c10d":
		return fmt.Errorf("%s is refused: rankshim has a rendezvous of its own; use c10d, with one of the job's nodes as --rdzv-endpoint", l["rdzv-backend"])
	}
	f.torchrun.RunID, f.torchrun.static = l["rdzv-id"].text, backend == "static"
	addr, port := l["master-addr"], l["master-port"]
	if f.torchrun.static {
		f.NodeRank.takeFrom(l["node-rank"])
	}
	switch {
	case !f.torchrun.static && !several, !several && endpoint.text == "" && port.text == "":
		addr, port = torchrunValue{}, torchrunValue{} // torchrun picks a free port too
	case endpoint.text != "" || !f.torchrun.static:
		addr, port = endpoint, torchrunValue{endpoint.source + "'s port", ""}
		if host, number, err := net.SplitHostPort(endpoint.text); err == nil {
			addr.text, port.text = host, number
		}
		if addr.text == "" && endpoint.text != "" {
			return fmt.Errorf("%s has no host; if that is a shell variable, it is empty", endpoint)
		}
	}
	f.MasterAddr.takeFrom(addr)
	if port.text != "0" || several {
		f.MasterPort.takeFrom(port)
	}
	return f.takeRendezvousConf(l["rdzv-conf"])
}

// takeRendezvousConf passes over the keys that tune torchrun's own store.
func (f *flags) takeRendezvousConf(conf torchrunValue) error {
	for item := range strings.FieldsFuncSeq(conf.text, func(r rune) bool { return r == ',' }) {
		key, text, _ := strings.Cut(item, "=")
		key, text = strings.TrimSpace(key), strings.TrimSpace(text)
		isHost, isBool := words.Bool(text)
		switch {
		case text == "" || key == "is_host" && !isBool:
			return fmt.Errorf("%s is not a list such as join_timeout=600,is_host=1", conf)
		case key == "join_timeout" || key == "timeout":
			f.Timeout.take(conf.source+" "+key, text)
		case key == "is_host":
			f.torchrun.isHost = &isHost
		}
	}
	return nil
}

func (f *flags) takeOutput(l torchrunLine) (err error) {
	t := f.torchrun
	f.LogDir.takeFrom(l["log-dir"])
	if t.Redirects, err = parseStreams(l["redirects"]); err != nil {
		return err
	}
	if t.Tee, err = parseStreams(l["tee"]); err != nil {
		return err
	}
	var filter ranks
	filter.takeFrom(l["local-ranks-filter"])
	t.LocalRanks = filter.value
	return filter.mistake()
}

func parseStreams(v torchrunValue) (spec.Streams, error) {
	if all, ok := words.Int(cmp.Or(v.text, "0"), 0, 3); ok {
		return spec.Streams{All: spec.Stream(all)}, nil
	}
	s := spec.Streams{ByRank: map[int]spec.Stream{}}
	for item := range strings.SplitSeq(v.text, ",") {
		first, second, _ := strings.Cut(item, ":")
		rank, rankOK := words.Int(first, 0, plan.MaxProcesses)
		stream, streamOK := words.Int(second, 0, 3)
		if !rankOK || !streamOK {
			return s, fmt.Errorf("%s is not 0, 1 (stdout), 2 (stderr) or 3 (both), or those by local rank, as in 0:1,1:3", v)
		}
		s.ByRank[rank] = spec.Stream(stream)
	}
	return s, nil
}

func (f *flags) takeScript(l torchrunLine, rest []string) error {
	python := []string{cmp.Or(os.Getenv("PYTHON_EXEC"), "python"), "-u"}
	switch {
	case len(rest) == 0:
		return errors.New("no script; write, for example, torchrun --nproc-per-node=2 train.py")
	case l.has("run-path"):
	case l.has("no-python") && l.has("module"):
		return errors.New("--no-python and --module do not go together; remove one of them")
	case l.has("no-python"):
		python = nil
	case l.has("module"):
		python = append(python, "-m")
	}
	f.command = slices.Concat(python, rest)
	return nil
}

func describeTorchrun() error {
	text := torchrunHelp
	for _, o := range torchrunOptions {
		text += "  --" + o.name + "\n"
	}
	return output(text)
}
