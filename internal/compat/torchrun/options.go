package torchrun

// torchrun's options, and how its parser, argparse, reads them. torchrun.go says
// what they mean.

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/sys/words"
)

type option struct {
	name, short string
	bare        bool   // it takes no value
	instead     string // for rankshim under its own name; "" if that has the same flag
}

func (o option) isNamed(typed string) bool {
	return strings.ReplaceAll(typed, "_", "-") == "--"+o.name || o.short != "" && typed == "-"+o.short
}

const (
	notNeeded    = "rankshim does not need it; remove it"
	wholeCommand = "rankshim takes the whole command, as in rankshim -- "
	useGrep      = "rankshim has no such filter; use --log-dir, and grep the logs"
)

var options = []option{
	{name: "help", short: "h", bare: true},
	{name: "nnodes"}, {name: "nproc-per-node"}, {name: "node-rank"}, {name: "master-addr"}, {name: "master-port"},
	{name: "max-restarts"}, {name: "log-dir"}, {name: "virtual-local-rank", bare: true},

	{name: "standalone", bare: true, instead: notNeeded},
	{name: "rdzv-backend", instead: notNeeded},
	{name: "rdzv-id", instead: notNeeded},
	{name: "rdzv-endpoint", instead: notNeeded + ", and without srun or mpirun use --master-addr, --master-port and --node-rank"},
	{name: "rdzv-conf", instead: "rankshim has --timeout for its join_timeout, and needs none of the rest; remove it"},
	{name: "local-addr", instead: "rankshim's is --interface"},

	{name: "module", short: "m", bare: true, instead: wholeCommand + "python -m MODULE"},
	{name: "no-python", bare: true, instead: notNeeded},
	{name: "run-path", bare: true, instead: wholeCommand + "python train.py"},
	{name: "role", instead: "rankshim's is --env ROLE_NAME=NAME"},
	{name: "numa-binding", instead: "rankshim's is --bind-cpus"},
	{name: "shutdown-timeout", instead: "rankshim's is --grace"},
	{name: "exit-barrier-timeout", instead: notNeeded},
	{name: "print-completion", instead: "rankshim's completions come with its packages; remove it"},
	{name: "signals-to-handle", instead: notNeeded},
	{name: "monitor-interval", instead: notNeeded},
	{name: "start-method", instead: notNeeded},

	{name: "redirects", short: "r", instead: "rankshim's are --log-dir and --show-ranks"},
	{name: "tee", short: "t", instead: "rankshim's are --tag-output and --log-dir"},
	{name: "log-line-prefix-template", instead: "rankshim's is --tag-output"},
	{name: "local-ranks-filter", instead: "rankshim's is --show-ranks, by global rank"},
	{name: "logs-specs", instead: "rankshim's is --log-dir"},
	{name: "event-log-handler", instead: "rankshim's is --verbose"},
	{name: "duplicate-stdout-filters", instead: useGrep},
	{name: "duplicate-stderr-filters", instead: useGrep},
}

// A value knows where it came from, for messages.
type value struct{ source, text string }

func (v value) String() string { return fmt.Sprintf("%s=%q", v.source, v.text) }

// line has the options that were given, by name.
type line map[string]value

func (l line) has(name string) bool { return l[name].text != "" }

// parse reads the PET_ variables and then args. rest starts with the script.
func parse(args []string) (l line, rest []string, problem error) {
	l = line{}
	for _, o := range options {
		variable := "PET_" + strings.ToUpper(strings.ReplaceAll(o.name, "-", "_"))
		v := value{variable, os.Getenv(variable)}
		if v.text == "" || slices.Contains([]string{"help", "print-completion", "logs-specs", "numa-binding"}, o.name) { // torchrun has no variable for these
			continue
		}
		if n, err := strconv.Atoi(v.text); o.bare && err != nil {
			problem = cmp.Or(problem, fmt.Errorf("%s is not 0 or 1", v))
		} else if !o.bare || n != 0 {
			l[o.name] = v
		}
	}
	for len(args) > 0 && strings.HasPrefix(args[0], "-") && args[0] != "--" {
		taken, err := l.parseOne(args)
		problem, args = cmp.Or(problem, err), args[taken:]
	}
	// argparse drops one -- from either side of the script.
	if i := slices.Index(args, "--"); i == 0 || i == 1 {
		args = slices.Concat(args[:i], args[i+1:])
	}
	return l, args, problem
}

func (l line) parseOne(args []string) (taken int, err error) {
	typed, text, joined := strings.Cut(args[0], "=")
	if !strings.HasPrefix(typed, "--") && len(typed) > 2 { // -r3
		typed, text, joined = args[0][:2], args[0][2:], true
	}
	o, err := find(typed)
	switch {
	case err != nil:
		return 1, err
	case o.bare && joined:
		return 1, fmt.Errorf("%s takes no value; remove %q", typed, text)
	case o.bare:
		text = "1"
	case joined:
	case len(args) == 1 || strings.HasPrefix(args[1], "--"):
		return 1, fmt.Errorf("%s needs a value; if a shell variable follows it, that is empty", typed)
	default:
		text, taken = args[1], 1
	}
	l[o.name] = value{typed, text}
	if text == "" && slices.Contains([]string{"nnodes", "nproc-per-node", "node-rank", "master-port", "max-restarts"}, o.name) {
		err = fmt.Errorf("%s needs a value; if a shell variable follows it, that is empty", typed)
	}
	return taken + 1, err
}

// find also takes the start of a name, as in --nproc.
func find(typed string) (found option, _ error) {
	name := strings.ReplaceAll(typed, "_", "-")
	var all, started []string
	for _, o := range options {
		if o.isNamed(typed) {
			return o, nil
		}
		all = append(all, "--"+o.name)
		if len(name) > 2 && strings.HasPrefix("--"+o.name, name) {
			found, started = o, append(started, "--"+o.name)
		}
	}
	ours, _ := flags.Find(strings.TrimPrefix(name, "--"))
	switch near := words.Nearest(name, all); {
	case len(started) == 1:
		return found, nil
	case len(started) > 1:
		return found, fmt.Errorf("%s may be %s; write it in full", typed, strings.Join(started, " or "))
	case ours.Name != "" && ours.Twin() != "":
		return found, fmt.Errorf("%s is rankshim's flag, not torchrun's; here, set %s", typed, ours.Twin())
	case near != "":
		return found, fmt.Errorf("unknown option %s; did you mean %s?", typed, near)
	}
	return found, fmt.Errorf("unknown option %s; the script's options go after its name", typed)
}

// Equivalent answers one of torchrun's flags that rankshim was given under its own name.
func Equivalent(typed string) string {
	for _, o := range options {
		if o.isNamed(typed) {
			return o.instead
		}
	}
	return ""
}

// completion is a script that completes the options in a shell.
func completion(shell value) (string, error) {
	var names []string
	for _, o := range options {
		names = append(names, o.name)
	}
	switch dashed := "--" + strings.Join(names, " --"); shell.text {
	case "bash":
		return "complete -o default -W '" + dashed + "' torchrun\n", nil
	case "zsh":
		return "#compdef torchrun\n_arguments " + dashed + " '*:file:_files'\n", nil
	case "tcsh":
		return "complete torchrun 'c/--/(" + strings.Join(names, " ") + ")/' 'p/*/f/'\n", nil
	}
	return "", fmt.Errorf("%s is not bash, zsh or tcsh", shell)
}
