package spec

// The task's rank and the user's overrides. What all ranks must agree on cannot be overridden.

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/start/flags"
	"github.com/rankshim/rankshim/internal/start/framework"
	"github.com/rankshim/rankshim/internal/start/script"
	"github.com/rankshim/rankshim/internal/sys/network"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// byFlags stands for the launcher when --nnodes and --node-rank place the task.
const byFlags = "flags"

// fromRendezvous is the source of what only the rendezvous can tell.
const fromRendezvous = "the rendezvous"

// agreed are the variables on which all ranks must agree.
var agreed = []string{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "NODE_RANK", "GROUP_RANK", "GROUP_WORLD_SIZE"}

// Task has what is needed to join the rendezvous, even if only to report an error.
type Task struct {
	*flags.Settings
	ID     bootstrap.Identity // with the user's master, wherever that came from
	Traits bootstrap.Traits
	Self   bootstrap.Process
	Env    *environ.Env // inherited, with the overrides
	Config *config.Result
	// A warning is for a job that is wrong, and one of Notes for a job that may be right.
	Warnings []string

	overrides              []config.Var
	addrSource, portSource string // of the master
	scripts                script.Scripts
	inherited              []framework.Inherited
	forksRoles             bool // the script calls Hetu's own launcher
	platformWorkers        bool // Workers is the platform's count, not the user's
	lightningStarts        bool // it is alone, and Lightning is to start whatever workers it wants
}

// Identify settles the task's rank. Without one, it cannot join the others.
func Identify(settings *flags.Settings, self bootstrap.Process, id bootstrap.Identity) (Task, error) {
	s := new(*settings)
	t := Task{Settings: s, Self: self, Env: environ.New(self.Env), Config: new(config.Result), addrSource: fromRendezvous,
		portSource: fromRendezvous}
	t.inherited = framework.InheritedJobs(t.Env.Get)
	if id.Traits().AlreadyBootstrapped && id.Size == 1 && t.needsRendezvous() { // a job of one may start a job of its own
		id = bootstrap.Identity{Launcher: "none", Size: 1, LocalSize: 1, Node: id.Node}
	}
	if traits := id.Traits(); traits.Platform && s.Nodes > 0 {
		if index, ok := words.Int(t.Env.Get(traits.NodeIndex), 0, math.MaxInt32); ok && s.Nodes > 1 && s.NodeRank < 0 {
			s.NodeRank = index
		}
		if id.Size == 1 || s.Nodes != id.Size || s.NodeRank >= 0 && s.NodeRank != id.Rank { // the flags overrule it
			port, _ := words.Int(t.Env.Get("MASTER_PORT"), 1, 65535)
			id = bootstrap.Identity{Launcher: "none", Size: 1, LocalSize: 1, Node: id.Node, MasterAddr: t.Env.Get("MASTER_ADDR"),
				MasterPort: port}
		}
	}
	inSlurm := t.Env.Get("SLURM_JOB_ID") != ""
	if s.Nodes == 1 || s.Nodes > 1 && !inSlurm { // it needs no launcher's variables
		id.Warning, id.Note, id.Alone = "", "", bootstrap.AloneMayBeRight
	}
	switch {
	case id.Size > 1:
	case s.Nodes > 1 && s.NodeRank < 0:
		return t, fmt.Errorf("--nnodes=%d needs --node-rank, or srun or mpirun before rankshim", s.Nodes)
	case s.NodeRank >= max(s.Nodes, 1):
		return t, fmt.Errorf("--node-rank=%d is not below --nnodes=%d", s.NodeRank, max(s.Nodes, 1))
	case s.Nodes > 1:
		note := ""
		if id.Warning != "" && s.NodeRank == 0 {
			note = bootstrap.NoSrun
		}
		id = bootstrap.Identity{
			Launcher: byFlags, Rank: s.NodeRank, Size: s.Nodes, LocalRank: -1, Node: id.Node,
			MasterAddr: id.MasterAddr, MasterPort: id.MasterPort, Note: note,
		}
	}
	t.ID, t.Traits = id, id.Traits()
	t.adoptMaster("inherited", id.MasterAddr, id.MasterPort)
	t.adoptMaster("flag", s.MasterAddr, s.MasterPort)
	if name := t.Traits.WorkerCount; name != "" && s.Workers == flags.OnePerTask {
		t.platformWorkers = true
		return t, t.takeWorkerCount(name)
	}
	return t, nil
}

func (t *Task) takeWorkerCount(name string) error {
	text := t.Env.Get(name)
	count, ok := flags.ParseWorkers(text)
	switch {
	case text == "auto" || text == "cpu":
		t.Workers = flags.OnePerGPUOrOne
	case ok:
		t.Workers = count
	case text != "":
		return fmt.Errorf("%s=%q is not a count, gpu, cpu or auto", name, text)
	}
	return nil
}

func (t *Task) needsRendezvous() bool {
	return t.Stays() || t.Check || t.Nodes > 1 ||
		t.MasterAddr != "" && t.MasterAddr != t.Env.Get("MASTER_ADDR") ||
		t.MasterPort != 0 && strconv.Itoa(t.MasterPort) != t.Env.Get("MASTER_PORT")
}

func (t *Task) adoptMaster(source, addr string, port int) {
	if addr != "" {
		t.ID.MasterAddr, t.addrSource = addr, source
	}
	if port != 0 {
		t.ID.MasterPort, t.portSource = port, source
	}
}

// Override applies the resolved config. Even with an error, the result has what
// came before it, which may say where the rendezvous is.
func (t Task) Override(resolved *config.Result) (Task, error) {
	before := t.ID
	t.Settings, t.Env, t.Config = new(*t.Settings), t.Env.Clone(), resolved
	t.Warnings = slices.Concat(t.Warnings, resolved.Warnings)
	t.Notes = slices.Concat(t.Notes, resolved.Notes)
	for _, v := range resolved.Vars {
		if err := t.addOverride(v); err != nil {
			return t, err
		}
	}
	t.applyOverrides(t.Env)
	if err := network.CheckName("MASTER_ADDR", t.ID.MasterAddr); err != nil {
		t.ID.MasterAddr = ""
		return t, err
	}
	if t.Traits.AlreadyBootstrapped && (t.needsRendezvous() || t.ID.MasterAddr != before.MasterAddr ||
		t.ID.MasterPort != before.MasterPort) {
		return t, fmt.Errorf("these ranks have a master already, under %s; the master, --check, --framework and supervision "+
			"are for one outermost rankshim, in its place", t.ID.Launcher)
	}
	return t, nil
}

func (t *Task) addOverride(v config.Var) error {
	ours := strings.HasPrefix(v.Name, environ.Own)
	reserved := ours || slices.Contains(agreed, v.Name)
	switch {
	case reserved && !v.Overridden:
		t.Warnings = append(t.Warnings, fmt.Sprintf("%s in %s is not exported, because rankshim sets that variable; "+
			"read it from RANKSHIM_RESOLVED_CONFIG", v.Name, v.Source))
	case ours:
		return fmt.Errorf("%s cannot be overridden; rankshim's own settings are flags, or variables set before it starts", v.Name)
	case reserved:
		return fmt.Errorf("%s cannot be overridden, because all ranks must agree on it; it follows from the launcher's tasks", v.Name)
	case v.Late && (v.Name == "MASTER_ADDR" || v.Name == "MASTER_PORT"):
		return fmt.Errorf("%s is needed for the rendezvous, before a placeholder has a value; give it as it is", v.Name)
	case !v.Overridden && config.IsDeviceList(v.Name) && t.wasGivenGPUs():
		if v.Value != t.Env.Get(v.Name) {
			t.Notes = append(t.Notes, fmt.Sprintf("%s in %s is not exported, because the job has been given its GPUs", v.Name, v.Source))
		}
	case v.Name == "MASTER_ADDR":
		if t.MasterAddr == "" {
			t.adoptMaster(v.Source, v.Value, 0)
		}
	case v.Name == "MASTER_PORT":
		port, ok := words.Int(v.Value, 1, 65535)
		if !ok && v.Value != "" {
			return fmt.Errorf("MASTER_PORT=%q is not a whole number from 1 to 65535", v.Value)
		}
		if t.MasterPort == 0 {
			t.adoptMaster(v.Source, "", port)
		}
	default:
		t.overrides = append(t.overrides, v)
	}
	return nil
}

// wasGivenGPUs is true if the task has inherited a list of them, as from a scheduler.
func (t *Task) wasGivenGPUs() bool {
	return slices.ContainsFunc(t.Self.Env, func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return config.IsDeviceList(name)
	})
}

// applyOverrides leaves out the overrides that have placeholders; see setOverrides.
func (t *Task) applyOverrides(env *environ.Env) {
	for _, v := range t.overrides {
		if !v.Late {
			env.From(v.Source).Set(v.Name, v.Value)
		}
	}
}
