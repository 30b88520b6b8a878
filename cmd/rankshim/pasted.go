package main

// Text that came from a web page or from Windows. It is never changed. If the
// launch fails the character is named beside the error, and otherwise in a note.

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/rankshim/rankshim/internal/sys/words"
)

// pasted describes the first such character in what rankshim reads, or returns "".
func pasted(args, command []string) string {
	shared := 0 // the words that end both; torchrun's command also has the interpreter
	for shared < min(len(args), len(command)) && args[len(args)-1-shared] == command[len(command)-1-shared] {
		shared++
	}
	for i, arg := range args {
		// The trainer's arguments may be prose, but not one that looks like a flag or ends a line.
		theirs := i > len(args)-shared
		if theirs && !strings.HasSuffix(arg, "\r") && (strings.IndexAny(arg, "–—−") != 0 || strings.Contains(arg, " ")) {
			continue
		}
		if odd := words.Pasted(arg); odd != "" {
			return fmt.Sprintf("%.60q holds %s", arg, odd)
		}
	}
	var odd string
	var names []string
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		switch {
		case !strings.ContainsFunc(value, func(r rune) bool { return r == '\r' || r > unicode.MaxASCII }):
			continue
		case name == "RANKSHIM_OVERRIDES":
			value = strings.ReplaceAll(value, "\r", " ") // it separates words there, and does no harm
		case !hasPart(name, typed) && strings.HasSuffix(value, "\r") && hasPart(name, alsoRead):
			value = "\r"
		case !hasPart(name, typed):
			continue
		}
		if found := words.Pasted(value); found != "" && found == cmp.Or(odd, found) {
			odd, names = found, append(names, name)
		}
	}
	if len(names) > 1 {
		return strings.Join(names, " and ") + " hold " + odd
	} else if len(names) == 1 {
		return names[0] + " holds " + odd
	}
	return ""
}

// The variables that rankshim reads; "^" and "$" are the ends of a name. The first
// are typed for it by hand. The others may hold prose, such as a job's name.
var (
	typed = []string{"^RANKSHIM_", "^PET_", "_VISIBLE_DEVICES$", "^MASTER_", "^RANK$", "^LOCAL_RANK$", "^NODE_RANK$", "WORLD_SIZE$",
		"^PYTHON_EXEC$", "_IFNAME$"}
	alsoRead = []string{
		"^SLURM", "^OMPI_", "^PMI", "^MPI", "^I_MPI_", "^MV2_", "^HYDRA_", "^FLUX_", "^JSM_", "^LSB_", "^PALS_", "^PBS_", "^SM_",
		"^SKYPILOT_", "^_CONDOR_",
		"^JOB_COMPLETION_INDEX$", "^TRAINING_", "^TORCH", "^PYTORCH_VERSION$", "^JAX_", "^TF_CONFIG$", "^DMLC_", "^PADDLE", "^FLAGS_",
		"^CUDA_", "^ZE_", "^OMP_",
		"^APPTAINER", "^SINGULARITY", "_proxy$", "_PROXY$", "^PATH$", "^LD_LIBRARY_PATH$", "^TMPDIR$", "^USER$", "^LOGNAME$",
	}
)

func hasPart(name string, parts []string) bool {
	return words.ContainsAny("^"+name+"$", parts...)
}
