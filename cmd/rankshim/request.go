package main

// What the user asked for: the flags, or torchrun's options, and the overrides.

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/internal/compat/torchrun"
	"github.com/rankshim/rankshim/internal/start"
	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/sys/waiting"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// A request has all that could be read, even after a mistake: that may say how to
// tell the other ranks.
type request struct {
	*flags.Settings
	problem  error
	torchrun *torchrun.Launch // nil under rankshim's own name
	print    string           // if set, all that torchrun's line asks for
}

func read(argv []string) (r request) {
	if filepath.Base(argv[0]) == torchrun.Name {
		r.torchrun, r.problem = torchrun.Read(argv[1:])
		r.Settings, r.print = r.torchrun.Settings, r.torchrun.Print
	} else {
		r.Settings = flags.FromEnv()
		r.problem = r.Parse(argv[1:])
	}
	if i := slices.IndexFunc(r.Edits, config.Edit.MayBeFlag); i >= 0 && r.Status {
		r.problem = flags.Unknown{Arg: "--" + r.Edits[i].Text}
	}
	if u, ok := r.problem.(flags.Unknown); ok {
		r.problem = cmp.Or(flagHint(u.Arg, nil),
			fmt.Errorf("%w; an override is one word, as in --optim.lr=0.1, and the trainer's flags go after its command", u))
	}
	r.Argv = argv
	if r.SpareNodes >= 0 {
		r.Argv = slices.Concat([]string{ownPath(argv[0])}, argv[1:])
	}
	return r
}

// ownPath keeps the name of a link, since that says how to read the arguments.
func ownPath(name string) string {
	if path, _ := exec.LookPath(name); filepath.Base(name) == torchrun.Name {
		link, _ := filepath.Abs(path)
		return link
	}
	self, _ := os.Executable()
	return cmp.Or(self, name)
}

// answer is for a line that starts no job.
func (r request) answer() error {
	switch {
	case r.print != "":
		return output(r.print)
	case r.Help || r.Version:
		return describe(r.Settings)
	case r.problem != nil:
		return r.problem
	}
	return showStatus(r.Settings)
}

// standIn does what torchrun would before the rendezvous. A mistake ends it at
// once, since the line may not say where the other nodes are.
func (r request) standIn(limit waiting.Limit) error {
	if r.torchrun == nil {
		return nil
	} else if r.problem != nil {
		return r.problem
	}
	return r.torchrun.Prepare(limit)
}

// resolve applies the overrides. A misspelt flag shows only here, so that is told
// before settings that do not go together.
func (r request) resolve(l *start.Launch) (*config.Result, error) {
	resolved, err := l.Resolve()
	if r.problem != nil && !errors.As(err, new(*config.AmbiguousFlag)) { // that may be why a flag has a bad value
		return nil, r.problem
	}
	if u, ok := errors.AsType[*config.UnknownKey](err); ok && u.MayBeFlag() && slices.Contains(r.Edits, u.Edit) {
		err = cmp.Or(flagHint("--"+u.Text, u), err)
	}
	return resolved, cmp.Or(err, r.Validate())
}

// srunFlags are those that batch scripts most often have.
var srunFlags = strings.Fields(`--wait --kill-on-bad-exit --label --unbuffered --ntasks --ntasks-per-node --nodes --cpus-per-task --cpu-bind
	--gpus-per-node --gpus-per-task --gres --mpi --export --jobid --output --container-image -N -n -l -u -c -K`)

// paddleFlags are those of Paddle's launchers that no other program is likely to have, each with what to do here.
var paddleFlags = map[string]string{
	"--worker_num":       "write --nproc-per-node, which counts one node's workers",
	"--trainer_num":      "write --nproc-per-node",
	"--server_num":       "write --servers, which counts the whole job's",
	"--heter_worker_num": "write --heter-workers",
	"--trainers":         "write --nproc-per-node, since rankshim finds the endpoints",
	"--ips":              "start a task on each node with srun or mpirun, or write --nnodes, --node-rank and --master-addr",
	"--selected_gpus":    "write --CUDA_VISIBLE_DEVICES=LIST and --nproc-per-node=gpu",
	"--run_mode":         "write --framework=paddle, and --servers for a parameter server",
	"--start_port":       "write --env FLAGS_START_PORT=PORT",
	"--with_gloo":        "write --env PADDLE_WITH_GLOO=1",
	"--gloo_port":        "remove it, since rankshim finds a port",
	"--http_port":        "remove it, since rankshim finds a port",
}

// paddleHint returns nil unless shown is Paddle's flag. A config may have a key of the same name, as PaddleRec's do.
func paddleHint(shown string, asKey *config.UnknownKey) error {
	for name, instead := range paddleFlags {
		switch {
		case !words.Alike(name, shown):
		case asKey != nil && asKey.Hinted:
			return fmt.Errorf("%w\n  if it is Paddle's flag, %s", asKey, instead)
		default:
			return fmt.Errorf("%s is Paddle's flag; %s", shown, instead)
		}
	}
	return nil
}

// flagHint returns nil if arg is like no flag. asKey, if set, says why it is no override.
func flagHint(arg string, asKey *config.UnknownKey) error {
	shown, value, joined := strings.Cut(arg, "=")
	if hint := paddleHint(shown, asKey); hint != nil {
		return hint
	}
	var known []string
	for _, f := range flags.All() {
		if !joined || f.Takes(value) {
			known = append(known, f.Name)
		}
	}
	switch near, instead := words.Nearest(strings.TrimLeft(shown, "-"), known), torchrun.Equivalent(shown); {
	case shown == "--secret":
		return fmt.Errorf("unknown flag %s; set RANKSHIM_SECRET, which other users cannot see", shown)
	case asKey != nil && asKey.Hinted && near != "":
		return fmt.Errorf("%w\n  or did you mean rankshim's flag --%s?", asKey, near)
	case asKey != nil && asKey.Hinted:
	case slices.Contains(srunFlags, shown) && asKey != nil:
		return fmt.Errorf("%w\n  if it is srun's flag, it goes before rankshim", asKey)
	case slices.Contains(srunFlags, shown):
		return fmt.Errorf("%s is srun's flag; it goes before rankshim, as in srun %s rankshim -- COMMAND", shown, arg)
	case instead != "":
		return fmt.Errorf("%s is torchrun's flag, and %s", shown, instead)
	case near != "":
		return fmt.Errorf("unknown flag %s; did you mean --%s?", shown, near)
	}
	return nil
}
