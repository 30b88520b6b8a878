package spec

// Apptainer and Singularity may start their command with a cleared environment, but
// always give it X for each APPTAINERENV_X or SINGULARITYENV_X.

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rankshim/rankshim/bootstrap"
	"github.com/rankshim/rankshim/internal/start/config"
	"github.com/rankshim/rankshim/internal/start/environ"
	"github.com/rankshim/rankshim/internal/sys/words"
)

// reliedOn are inherited variables without which ours would be wrong or missing.
var reliedOn = []string{
	"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK",
	"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "JAX_COORDINATOR_ADDRESS", "JAX_LOCAL_DEVICE_IDS", "OMP_NUM_THREADS",
	"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", // torchrun's, if it is outside
}

type container struct {
	prefixes []string // none if the command starts no container
	cleared  bool     // the rest of the environment stays outside
	ownTmp   bool     // so does /tmp
	noEval   bool     // values are not read by a shell
}

func findContainer(argv []string, env *environ.Env) (c container) {
	at := slices.IndexFunc(argv, func(arg string) bool {
		return filepath.Base(arg) == "apptainer" || filepath.Base(arg) == "singularity"
	})
	if at < 0 || !slices.Contains(argv[at:], "exec") && !slices.Contains(argv[at:], "run") {
		return c
	}
	c.prefixes = []string{"APPTAINERENV_"}
	if filepath.Base(argv[at]) == "singularity" { // which may be Apptainer, and then wants both
		c.prefixes = append(c.prefixes, "SINGULARITYENV_")
	}
	// The container's flags end at the image, if that can be told from a flag's value.
	flags := argv[at:]
	if image := slices.IndexFunc(flags, func(arg string) bool {
		return strings.HasSuffix(arg, ".sif") ||
			strings.Contains(arg, "://")
	}); image > 0 {
		flags = flags[:image]
	}
	has := func(variable string, names ...string) bool {
		on := isOn(cmp.Or(env.Get("APPTAINER_"+variable), env.Get("SINGULARITY_"+variable)))
		return on || slices.ContainsFunc(flags, func(arg string) bool { return slices.Contains(names, arg) })
	}
	compat := has("COMPAT", "--compat")
	contained := compat || has("CONTAINALL", "--containall", "-C")
	c.cleared, c.ownTmp = contained || has("CLEANENV", "--cleanenv", "-e"), contained || has("CONTAIN", "--contain", "-c")
	c.noEval = compat || has("NO_EVAL", "--no-eval")
	return c
}

// containerOf also looks into the command's scripts. Where one only mentions a container, as in
// $SINGULARITY exec or ./train.sif, its flags are unknown, but the prefixed variables do no harm.
func (s *Spec) containerOf(argv []string, env *environ.Env) container {
	for _, command := range append([][]string{argv}, s.scripts.Commands...) {
		if c := findContainer(command, env); c.prefixes != nil {
			return c
		}
	}
	if text := strings.ToLower(s.scripts.Shell + string(s.scripts.Python) + strings.Join(argv, " ")); words.ContainsAny(text, "apptainer",
		"singularity", ".sif") {
		return findContainer([]string{"singularity", "exec"}, env)
	}
	return container{}
}

// passIntoContainer comes last. Where the user has a prefixed variable already, that
// stands, unless the job depends on ours.
func (s *Spec) passIntoContainer(env *environ.Env, argv []string) {
	c := s.containerOf(argv, env)
	if c.prefixes == nil {
		return
	}
	for _, l := range s.launchers { // one that starts the container gives each worker a rank, which ours would hide
		if before, may := l.RunsPrograms(); may && findContainer(before, env).prefixes == nil {
			return
		}
	}
	names := slices.Clone(reliedOn)
	for _, change := range env.Changes() {
		if !slices.Contains(names, change.Name) && !strings.HasPrefix(change.Name, "APPTAINER") &&
			!strings.HasPrefix(change.Name, "SINGULARITY") {
			names = append(names, change.Name)
		}
	}
	var inside []string
	env.From("for the container")
	for _, name := range names {
		value, set := env.Lookup(name)
		theirs := slices.ContainsFunc(c.prefixes, func(prefix string) bool { return env.Get(prefix+name) != "" })
		if set && (!theirs || s.mustPass(name)) {
			inside = append(inside, name+"="+value)
			c.set(env, name, value)
		}
	}
	if c.cleared { // a rankshim in there sees no launcher's variables
		name, value := bootstrap.Mark(inside)
		c.set(env, name, value)
	}
}

func (s *Spec) mustPass(name string) bool {
	return slices.Contains(agreed, name) || strings.HasPrefix(name, "MASTER_") || strings.HasPrefix(name, "RANKSHIM_") ||
		s.VirtualLocalRank && name == s.Resources.Devices.Variable ||
		slices.ContainsFunc(s.overrides, func(v config.Var) bool { return v.Name == name })
}

// set keeps text as text: a shell in the container reads it as if in double quotes.
// Apptainer's makes one of any run of backslashes, so those are printed by number.
func (c container) set(env *environ.Env, name, value string) {
	if !c.noEval {
		value = strings.NewReplacer(`\`, `$(printf '\134')`, "$", `\$`, "`", "\\`").Replace(value)
	}
	for _, prefix := range c.prefixes {
		env.Set(prefix+name, value)
	}
}
