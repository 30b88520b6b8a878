package loop

import (
	"fmt"
	"testing"
)

// Each phase holds a job of two tasks until the file "go" is there.
var phases = map[string]struct{ start, held string }{
	"rendezvous": {`echo 'echo >held; until [ -e go ]; do sleep 0.01; done' >prolog.n2; on 1-2 $flags --verbose sh -c "$started"`, "held; until grep -q joining output; do sleep 0.01; done"},
	"before":     {`on 1-2 $flags --before='sh -c "echo >held.$NODE_RANK; until [ -e go ]; do sleep 0.01; done"' sh -c "$started"`, "held.0 held.1"},
	"running":    {`on 1-2 $flags sh -c 'echo >held.$RANK; until [ -e go ]; do sleep 0.01; done'`, "held.0 held.1"},
	// The first attempt fails, and its leftover is deaf to TERM.
	"cleaning": {`on 1-2 $flags --max-restarts=1 sh -c '[ $TORCHELASTIC_RESTART_COUNT = 0 ] || exec sh -c "$0"; [ $RANK = 1 ] && exit
		sh -c "trap \"echo >held\" TERM USR1; echo >deaf; until [ -e go ]; do sleep 0.01; done" 2>&- & until [ -e deaf ]; do sleep 0.01; done; exit 3' "$started"`, "held"},
}

func inPhase(phase, flags, fault string) string {
	p := phases[phase]
	return fmt.Sprintf("flags='%s' started='echo trainer started'\n%s &\nawait %s; %s; touch go; wait; statuses; cat asked 2>&-", flags, p.start, p.held, fault)
}

func TestSignalsInEachPhase(t *testing.T) {
	c := cases{}
	for signal, status := range map[string]int{"TERM": 143, "USR1": 138} {
		for phase := range phases {
			const reported = "; until grep -q SIG output; do sleep 0.01; done"
			flags, fault := "--requeue", "send "+signal+" n1"+reported
			want := fmt.Sprintf(`SIG%s.*statuses %d %[2]d\n`, signal, status)
			switch phase {
			case "rendezvous": // the server waits to tell the other task
				flags += " --timeout=60"
			case "cleaning":
				fault = "send " + signal + " n1; sleep 0.5"
			}
			if signal == "USR1" {
				want += "scontrol requeue 7\n"
			}
			c[phase+" "+signal] = struct{ script, want string }{inPhase(phase, flags, fault) + "; grep -c '^trainer started' output", want + "0\n$"}
		}
	}
	c.check(t)
}

func TestAFrozenTaskInEachPhase(t *testing.T) {
	c := cases{}
	for _, phase := range []string{"before", "running", "cleaning"} {
		for frozen, other := range map[string]string{"n1": "n2", "n2": "n1"} {
			fault := fmt.Sprintf("send STOP %s; touch go; await status.%s; send CONT %[1]s", frozen, other)
			c[phase+" "+frozen] = struct{ script, want string }{
				inPhase(phase, "--node-timeout=3 --log-dir=logs", fault) + "; verdict; events",
				"on " + frozen + ` vanished: no word.*statuses 125 125\nscancel 7.0\nverdict status: 125 restart: false\nevents launch (attempt (failure )?)?failure\n$`,
			}
		}
	}
	c.check(t)
}

func TestADaemonInEachPhase(t *testing.T) {
	// It gives its pid only once it has left the check's process group, which TERM ends.
	const daemon = `cat >daemon <<'END'; chmod +x daemon
#!/bin/sh
setsid sh -c 'echo $$ >>daemons; exec sleep 1000' <&- >&- 2>&- &
until grep -qsx $! daemons; do sleep 0.01; done
END
`
	const kept = `; statuses; kill $(<daemons) && echo kept`
	cases{
		"--before fails":    {daemon + `on 1 --supervise --before='sh -c "daemon; exit 1"' true` + kept, `^rankshim: --before on n1 exited with status 1\nstatuses 125\nkept\n$`},
		"--before succeeds": {daemon + `on 1-2 --max-restarts=1 --before=daemon false` + kept, `statuses 1 1\nkept\n$`},
		"--before gets TERM": {daemon + `on 1 --supervise --before='sh -c "daemon; sleep 1000"' true & await daemons; send TERM n1; wait` + kept,
			`^rankshim: the job got SIGTERM before its workers had started\nstatuses 143\nkept\n$`},
		"before an exec": {daemon + `on 1-2 --before=daemon true` + kept, `^statuses 0 0\nkept\n$`},
		"a worker's":     {daemon + `on 1-2 --supervise daemon; statuses; wc -l <daemons`, `^statuses 0 0\n2\n$`},
	}.check(t)
}

func TestSignalsAtTheEdges(t *testing.T) {
	cases{
		"TERM while a frozen peer delays the exec": {
			`on 1-2 --before='sh -c "[ $NODE_RANK = 1 ] || { echo >held; until [ -e go ]; do sleep 0.01; done; }"' sh -c '[ $RANK = 1 ] || exec sleep 1000' &
			await held; sleep 0.5; send STOP n2; touch go; sleep 0.3; send TERM n1; await status.n1; send CONT n2; wait; statuses`, `statuses 143 `},
		"TERM to one task, whose workers exit 0": {
			`on 1-2 --supervise sh -c 'trap "echo $RANK saved; exit 0" TERM; echo >up.$RANK; while :; do sleep 0.05; done 2>&-' & await up.0 up.1; send TERM n2; wait`,
			`^1 saved\n.*0 saved\n$`},
		"the same, where the others die of it": {
			`on 1-2 --supervise sh -c '[ $RANK = 0 ] || trap "exit 0" TERM; echo >up.$RANK; while :; do sleep 0.05; done 2>&-' & await up.0 up.1; send TERM n2; wait; statuses`,
			`rank 0 on n1 was killed by SIGTERM.*statuses 143 143\n$`},
		"a warning, and then the coordinator is lost": {
			`on 1-2 --requeue sh -c 'trap "echo >warned.$RANK; until [ -e go ]; do sleep 0.01; done; echo saved; exit 0" USR1; echo >up.$RANK; while :; do sleep 0.05; done' &
			await up.0 up.1; send USR1 n1; send USR1 n2; await warned.0 warned.1; send KILL n1; sleep 0.5; touch go; wait; cat asked`,
			`rank 0 on n1 vanished.*saved\n.*is requeued\nscontrol requeue 7\nscancel 7.0\n$`},
		// USR1 is aimed by the process's CPU time, at the start of Go's runtime.
		"an early USR1": {`for try in $(seq 60); do
				rankshim sleep 5 & pid=$!; want=$((try * 300000))
				while read -r used _ </proc/$pid/schedstat && ((used < want)) && [ $(</proc/$pid/comm) != sleep ]; do :; done
				kill -USR1 $pid; wait $pid; echo status $?
			done 2>&- | sort -u`, `^status 138\n$`},
	}.check(t)
}

func TestANodeIsLostAtTheEdges(t *testing.T) {
	cases{
		"in the rendezvous": {`echo 'touch down.n3; exit 1' >prolog.n3; on 1-3 --timeout=3 true; statuses; cat asked`, `expected on n3.*statuses 125 125 1\nscancel 7.0\n$`},
		"only its task":     {`echo 'exit 1' >prolog.n3; on 1-3 --timeout=3 true; statuses; cat asked 2>&-`, `statuses 125 125 1\n$`},
		"as the workers finish": {
			`on 1-2 --node-timeout=3 --log-dir=logs sh -c 'echo >up.$RANK; until [ $RANK = 1 -o -e go ]; do sleep 0.01; done' &
			await up.0 up.1; sleep 1; send STOP n2; touch go; await status.n1; send CONT n2; wait; cat asked; verdict`, `scancel 7.0\nverdict status: \d+ restart: false\n$`},
	}.check(t)
}

func TestFilesAndReaders(t *testing.T) {
	// Nothing can open a file while another process holds a lease on it.
	const lease = `lease() { perl -e '$SIG{IO} = "IGNORE"; open F, "<", $ARGV[0]; fcntl(F, 1024, 1) or die; ` +
		`open G, ">held"; print G "\n"; close G; sleep 100' $1 & await held; trap "kill $!" EXIT; }; `
	const slowly = ` | perl -e 'while (sysread STDIN, $b, $ARGV[0]) { $n += $b =~ tr/\n//; select undef, undef, undef, 0.1 } print "$n lines\n"' `
	cases{
		"the command does not answer": {lease + `echo true >train; chmod +x train; lease train; rankshim --timeout=1 ./train`, `timed out after 1s: the command "./train"`},
		"the script does not answer":  {lease + `echo 'import mpi4py' >train.py; lease train.py; rankshim --timeout=1 true train.py`, `timed out after 1s: the script train.py does not answer`},
		"--resolved-dir does not answer": {lease + `echo 'a: 1' >c.yaml; export RANKSHIM_CONFIG=c.yaml RANKSHIM_RESOLVED_DIR=out; rankshim true; lease out/*; rankshim --timeout=1 true`,
			`timed out after 1s: --resolved-dir out does not answer`},
		"the config's folder cannot be written": {`mkdir conf; echo 'a: 1' >conf/c.yaml; echo beside >conf/d; chmod 555 conf
			unshare --map-user=1 rankshim --a=2 sh -c 'echo ${0#$TMPDIR}; cat $0 ${0%/*}/d' conf/c.yaml`, `^/rankshim-config-1/\S+/conf/c.yaml\na: 2\nbeside\n$`},
		"the config's disk is full": {`mkdir conf; unshare -m sh -c 'mount -t tmpfs -o size=4k none conf; echo "a: 1" >conf/c.yaml; rankshim --a=2 echo started conf/c.yaml'; echo $?`,
			`^rankshim: cannot write the changed config: [^\n]*no space left[^\n]*\n125\n$`},
		"--log-dir cannot be written": {`mkdir -m 555 logs; for check in --check ""; do unshare --map-user=1 rankshim $check --log-dir=logs echo started; echo $?; done`,
			`^(rankshim: cannot write to --log-dir logs: permission denied[^\n]*\n125\n){2}$`},
		"a slow reader after TERM": {`rankshim --supervise sh -c 'trap "echo saved; exit 0" TERM; seq -f %079g 2500; kill -TERM $PPID; while :; do sleep 0.05; done 2>&-'` + slowly + "3000", `^2501 lines\n$`},
		"one that takes less than a page": {`rankshim --supervise sh -c 'trap "echo saved; exit 0" TERM; seq -f %079g 880; kill -TERM $PPID; while :; do sleep 0.05; done 2>&-' |
			{ for i in $(seq 40); do dd bs=80 count=1 status=none; sleep 0.1; done; cat; } | wc -l`, `^881\n$`},
		"many warnings": {`for i in $(seq 300); do echo RANKSHIM_$(printf %0200d $i): 1; done >c.yaml; on 1-2 --config=c.yaml true | grep -c warning; statuses`, `statuses 0 0\n$`},
	}.check(t)
}
