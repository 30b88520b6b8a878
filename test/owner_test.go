package test

// Only a job's owner can join it: two real users, against real daemons.

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	asOwner = "setpriv --reuid=1 --regid=1 --clear-groups " // Slurm wants a user with a name, and every Debian has this one
	// inContainer hides slurm.conf and both daemons.
	inContainer = `unshare -rm sh -c 'mount -t tmpfs tmpfs /run; SLURM_CONF=/dev/null exec "$@"' - `
)

func protectedBy(t *testing.T, c *cluster, launch, want string) {
	t.Helper()
	r := c.Run(t, login, launch+" --check --json")
	wantMatch(t, r.String(), `"protected_by": "`+want+`"`)
}

// intrude runs a step whose rank 1 is held back, while a stranger on host tries to
// take its place with the step's public ids. The stranger's output begins with "stranger:".
func intrude(t *testing.T, c *cluster, shape, host, wrapper string) result {
	t.Helper()
	const held = `if [ $SLURM_PROCID = 1 ]; then env | grep -E '^SLURM(D_NODENAME|_STEP_|_PROCID|_LOCALID|_GTIDS|_JOB_(ID|UID))' >ids.new; mv ids.new ids
		until [ -e go ]; do sleep 0.05; done; fi; exec "$@"`
	stranger := fmt.Sprintf(`cd "$0"; %s env $(cat ids) %s rankshim --timeout=1.5 --stdin-rank=1 sh -c 'echo started; cat' 2>&1`, asStranger, wrapper)
	return c.Run(t, login, fmt.Sprintf(`cd "$(mktemp -d -p "$PWD")"; chmod 777 .
		echo the input | %s srun %s sh -c %s - rankshim --stdin-rank=1 cat & job=$!
		until [[ -e ids ]]; do sleep 0.05; done
		%s %s %s </dev/null | sed 's/^rankshim/stranger/'
		touch go; wait $job`, asOwner, shape, quote(held), c.RemoteShell(), host, quote("sh -c "+quote(stranger))+` "$PWD"`))
}

func TestOnlyTheOwnerJoinsAStep(t *testing.T) {
	for daemon, o := range map[string]options{"munge": {Nodes: 3}, "slurm": {Nodes: 3, SlurmAuth: true}} {
		t.Run(daemon, func(t *testing.T) {
			c := newCluster(t, o)
			protectedBy(t, c, asOwner+"srun -N2 rankshim", daemon)
			protectedBy(t, c, asOwner+"srun -N1 -n2 rankshim", "kernel")
			protectedBy(t, c, "RANKSHIM_SECRET=s srun -N2 rankshim", "secret")
			protectedBy(t, c, "srun -N2 sh -c 'exec rankshim --launcher=none --nnodes=2 --node-rank=$SLURM_PROCID --master-addr=node1 \"$@\"' -", daemon)

			for name, tc := range map[string]struct{ shape, host, wrapper, told string }{
				"on one node":          {"-N1 -n2", "node1", "", "missing rank 0"},
				"on the server's node": {"-N2", "node1", "", "another program answers there"},
				"on another node":      {"-N2", "node2", "env -u SLURM_JOB_UID", "another program answers there|rejects the token"},
				"as root in a container, with the owner's uid": {"-N2", "node2", "unshare -U --map-user=1", "another program answers there|rejects the token"},
				"offering nothing": {"-N2", "node2", inContainer, `node1 proves its user by "` + daemon + `" and node2 by "none"`},
			} {
				t.Run("a stranger "+name, func(t *testing.T) {
					r := intrude(t, c, "-w node1 "+tc.shape, tc.host, tc.wrapper)
					wantMessages(t, r, 0)
					wantMatch(t, r.Stdout, `^stranger: .*(`+tc.told+`).*\nthe input\n$`)
				})
			}

			for name, launch := range map[string]string{
				"plain":            "srun -N2 rankshim " + sum(t),
				"remapped to root": "srun -N2 unshare -r rankshim " + sum(t),
				"with no uid":      "srun -N2 unshare -U rankshim " + sum(t),
				"in a container":   "srun -N2 " + inContainer + "rankshim " + sum(t),
				"heterogeneous":    "srun -w node1 -N1 rankshim " + sum(t) + " : -w node2 -N1 unshare -r rankshim " + sum(t),
				"with a spare":     "salloc -N3 rankshim --spare-nodes=1 " + sum(t),
			} {
				t.Run("the owner's job, "+name, func(t *testing.T) {
					wantSum(t, c.Run(t, login, asOwner+launch), "node1", "node1", "node2")
				})
			}

			t.Run("only one task sees the daemon", func(t *testing.T) {
				r := c.Run(t, login, asOwner+`srun -N2 sh -c '[ $SLURM_PROCID = 0 ] || exec "$@" $0; exec $0' 'rankshim --timeout=1.5 echo started' `+inContainer)
				const why = `node1 proves its user by "\w+" and node2 by "none", .*RANKSHIM_SECRET`
				wantMessages(t, r, 125, why, why)
			})
			t.Run("nothing vouches", func(t *testing.T) {
				open := asOwner + "srun -N2 " + inContainer + "rankshim "
				protectedBy(t, c, open, "none")
				wantRefusal(t, c.Run(t, login, open+"--stdin-rank=1 echo started"), 125, "--stdin-rank=1 would send the input to whoever joins.*RANKSHIM_SECRET")
				wantMatch(t, must(t, c, login, "echo in | RANKSHIM_SECRET=s "+open+"--stdin-rank=1 cat"), "^in\n$")
			})
		})
	}
}

func TestADaemonThatHangsIsNamed(t *testing.T) {
	c := newCluster(t, options{})
	// Slurm keeps its own daemon. Only one rank is sent to this one.
	must(t, c, login, `mungekey --create --keyfile key
		munged --force --key-file=$PWD/key --socket=$PWD/socket --pid-file=$PWD/pid --seed-file=$PWD/seed --log-file=$PWD/log
		printf 'ClusterName=test\nAuthInfo=socket=%s\n' $PWD/socket >other.conf`)
	run := func(rank int) result {
		return c.Run(t, login, fmt.Sprintf(`srun -N2 sh -c '[ $SLURM_PROCID != %d ] || export SLURM_CONF=other.conf; exec rankshim --timeout=2 echo started'`, rank))
	}
	want := func(r result, pattern string) {
		t.Helper()
		if wantMatch(t, r.Stderr, pattern); r.Status != 125 || r.Stdout != "" {
			t.Errorf("want a refusal, got %s", r)
		}
	}
	want(run(1), `refused rank 1: on node2, the auth/munge daemon at \S+ fails \(error \d+: Invalid credential\)`)
	must(t, c, login, "kill -STOP $(cat pid)")
	for rank, node := range []string{"node1", "node2"} {
		want(run(rank), `timed out after 2s: .*on `+node+`, the auth/munge daemon at \S+/socket does not answer; .*RANKSHIM_SECRET`)
	}
	must(t, c, login, "kill -KILL $(cat pid)")
	want(run(1), `on node2, the auth/munge daemon at \S+ does not answer \(connection refused\)`)
}

func TestOwnerOfTasksStartedByHand(t *testing.T) {
	c := newCluster(t, options{NoSlurm: true})
	for _, master := range []string{"127.0.0.1", "::1", "localhost", "node1"} {
		t.Run("a stranger at "+master, func(t *testing.T) {
			r := c.Run(t, "node1", `export WORLD_SIZE=2 MASTER_ADDR=`+master+` MASTER_PORT=29500
				RANK=0 `+asOwner+`rankshim true & until [[ $(ss -Hltn sport = 29500) ]]; do sleep 0.02; done
				RANK=1 `+asStranger+`rankshim --timeout=0.5 echo started
				RANK=1 `+asOwner+`rankshim echo owner && wait $!`)
			if wantOnce(t, r, 0, "another program answers there|different users"); r.Stdout != "owner\n" {
				t.Errorf("want only the owner's rank 1, got %s", r)
			}
		})
	}
	t.Run("a stranger on another host", func(t *testing.T) {
		r := c.Run(t, "node1", `RANK=0 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 rankshim true &
			until [[ $(ss -Hltn sport = 29500) ]]; do sleep 0.02; done
			`+c.RemoteShell()+` node2 RANK=1 WORLD_SIZE=2 MASTER_ADDR=node1 MASTER_PORT=29500 rankshim --timeout=0.5 echo started
			RANK=1 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 rankshim true && wait $!`)
		wantRefusal(t, r, 0, "taken to be on node1 alone")
	})
	t.Run("two user names", func(t *testing.T) {
		const launch = "USER=u$R rankshim --nnodes=2 --node-rank=$R --master-addr=node1 --master-port=29500 echo started"
		r := c.Run(t, login, byHand(c, launch, "node1", "node2"))
		wantMessages(t, r, 125, slices.Repeat([]string{`^rankshim: the user is "u0" on node1 but "u1" on node2; .*RANKSHIM_SECRET`}, 2)...)
		wantMessages(t, c.Run(t, login, byHand(c, "RANKSHIM_SECRET=s "+launch, "node1", "node2")), 0)
	})
	t.Run("another user's file in --rendezvous-dir", func(t *testing.T) {
		for _, mode := range []string{"1777", "777"} {
			r := c.Run(t, "node1", `dir=$(mktemp -d); chmod `+mode+` $dir; export WORLD_SIZE=2 RANKSHIM_RENDEZVOUS_DIR=$dir
				RANK=0 `+asStranger+`rankshim echo stranger & stranger=$!
				until [[ $(ls $dir) ]]; do sleep 0.02; done; chmod 644 $dir/*
				RANK=1 `+asOwner+`rankshim echo owner & owner=$!
				sleep 0.3; RANK=0 `+asOwner+`rankshim echo owner && wait $owner &&
				RANK=1 `+asStranger+`rankshim echo stranger && wait $stranger`)
			if wantMessages(t, r, 0); r.Stdout != "owner\nowner\nstranger\nstranger\n" {
				t.Errorf("want two separate jobs, got %s", r)
			}
		}
	})
}

func TestNoOtherUserCanReadTheCommandLineOrTheConfig(t *testing.T) {
	c := newCluster(t, options{Nodes: 1, NoSlurm: true})
	r := c.Run(t, "node1", `umask 022; echo '{key: a, kept: hunter2}' >run.yaml; chmod 600 run.yaml
		rankshim --log-dir=logs --max-restarts=1 --env HF_TOKEN=hunter2 --key=hunter2 -- sh -c 'exit 3' hunter2 run.yaml
		rankshim --log-dir=logs --before 'false hunter2' -- true
		echo holders; grep -rl hunter2 . | wc -l; `+asStranger+`grep -rls hunter2 .`)
	_, after, _ := strings.Cut(r.Stdout, "holders\n")
	wantMatch(t, after, `^([6-9]|\d\d)\n$`)
}
