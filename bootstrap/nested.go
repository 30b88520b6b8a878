package bootstrap

// rankshim inside rankshim. The outer one leaves a mark of what it exported and
// of the launchers' variables at that time. If both still hold, the ranks have
// a master already. If not, a launcher came in between, and what the outer one
// exported belongs to another job.

import (
	"hash/fnv"
	"strconv"
	"strings"
)

const markName = "RANKSHIM_PARENT"

var nested = launcher{
	name: "rankshim",
	present: func(r *reader) bool {
		outer, now := marks(r)
		return outer.launchers == now.launchers && outer.ranks == now.ranks
	},
	traits: Traits{AlreadyBootstrapped: true, Nested: true},
	read: func(r *reader) Identity {
		if r.get("RANK") == "" { // inside a server, which is no rank
			forgetOuterJob(r)
			return Identity{Size: 1, LocalSize: 1}
		}
		if real := r.get("RANKSHIM_LOCAL_RANK"); real != "" {
			r.vars["LOCAL_RANK"] = real
		}
		return readBootstrapped(r)
	},
}

// Mark returns the variable to add to a trainer's finished environment, so that
// [Detect] in its descendants knows that their ranks have a master already.
func Mark(env []string) (name, value string) {
	_, m := marks(newReader(Process{Env: env}))
	return markName, strings.Join([]string{m.launchers, m.ranks, m.addr, m.port}, ",")
}

type mark struct{ launchers, ranks, addr, port string }

// marks returns the inherited mark, zero if there is none, and the mark of
// the present environment.
func marks(r *reader) (outer, now mark) {
	if f := strings.Split(r.get(markName), ","); len(f) == 4 {
		outer = mark{f[0], f[1], f[2], f[3]}
	}
	var values []string
	for _, l := range launchers {
		if l == &plain || l.traits.Platform {
			continue
		}
		for _, name := range l.marks {
			values = append(values, r.get(name))
		}
	}
	return outer, mark{
		launchers: digest(strings.Join(values, "\x00")),
		ranks:     r.get("RANK") + "/" + r.get("WORLD_SIZE"),
		addr:      r.get("MASTER_ADDR"),
		port:      r.get("MASTER_PORT"),
	}
}

func forgetOuterJob(r *reader) {
	if r.get(markName) == "" || underTorchrun(r) {
		return
	}
	outer, now := marks(r)
	r.forget("LOCAL_RANK", "LOCAL_WORLD_SIZE", "RANKSHIM_NODE_NAME")
	if outer.port == r.get("PET_MASTER_PORT") { // they were for a torchrun below it
		r.forget("PET_NNODES", "PET_NODE_RANK", "PET_MASTER_ADDR", "PET_MASTER_PORT")
	}
	if outer.port == now.port {
		r.forget("MASTER_PORT")
	}
	if outer.ranks == now.ranks {
		r.forget("RANK", "WORLD_SIZE")
		if outer.addr == now.addr {
			r.forget("MASTER_ADDR")
		}
	}
}

func digest(text string) string {
	h := fnv.New64a()
	h.Write([]byte(text))
	return strconv.FormatUint(h.Sum64(), 36)
}
