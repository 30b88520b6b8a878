package loop

// A supervised job loses nothing that a plain one keeps, and nothing holds up its loop.

import "testing"

func TestAChildThatIsStillWriting(t *testing.T) {
	const copies = `job() { rankshim --supervise --log-dir=logs "${@:2}" sh -c "{ for i in \$(seq $1); do head -c 100000 /dev/zero; sleep 0.1; done; } >saved &"
	echo status $? with $(wc -c <saved); verdict; }; `
	const monitorStopped = `^rankshim: note: [^\n]*as a monitor does[^\n]*\nstatus 0\n$`
	cases{
		"finishes": {copies + "job 20", `^status 0 with 2000000\nverdict status: 0 `},
		"is cut short": {copies + "job 1000 --grace=2; rankshim --status logs",
			`^rankshim: the job has failed after its workers succeeded: a worker's child on \S+ \(\w[^\n]*still writing[^\n]*--grace\n` +
				`status 125 with \d+\nverdict status: 125 [^\n]*\nATTEMPT[^\n]*\n1 [^\n]*has failed after[^\n]*\nnot known`},
		"is a monitor": {`rankshim --supervise --grace=2 sh -c 'while :; do date; sleep 0.2; done >log &'; echo status $?`, monitorStopped},
		"is a monitor that opens a long log again and again": {`head -c 10000000 /dev/zero >log
			rankshim --supervise --grace=2 sh -c 'while :; do { date; sleep 0.2; } >>log; sleep 0.2; done &'; echo status $?`, monitorStopped},
		"is a monitor beside a copy that ends": {`rankshim --supervise --grace=4 sh -c 'while :; do date; sleep 0.2; done >log &
			{ sleep 0.3; head -c 10000000 /dev/zero; sleep 0.3; } >saved &'; echo status $?`, monitorStopped},
		"writes a small file slowly": {`rankshim --supervise sh -c 'for i in $(seq 30); do echo; sleep 0.2; done >results &'
			echo status $? with $(wc -l <results)`, `^status 0 with 30\n$`},
		"is idle": {`rankshim --supervise sh -c 'echo line >log; sleep 1000 >>log &'; echo status $?`, `^status 0\n$`},
	}.check(t)
}

func TestLostOutputFailsEveryTask(t *testing.T) {
	cases{"a full disk on one node": {`echo 'exec >/dev/full' >prolog.n2; on 1-2 --log-dir=logs echo result; statuses; verdict`,
		`standard output on n2 is not complete: no space[^\n]*\nstatuses 125 125\nverdict status: 125 `},
	}.check(t)
}

func TestAWarningGoesThroughWrappers(t *testing.T) {
	// timeout handles no USR1, and neither does conda run. perl stands for a trainer that saves and goes on.
	cases{"and spares them": {`rankshim --supervise timeout --foreground 100 sh -c 'perl -e "\$SIG{USR1} = sub { print qq(saved\n); \$saved = 1 };
		open F, q(>ready); print F 1; close F; sleep 1 until \$saved"; echo wrapper went on' &
		await ready; kill -USR1 $!; wait $!; echo status $?`, `^saved\nwrapper went on\nstatus 0\n$`},
	}.check(t)
}

func TestADaemonOfACheck(t *testing.T) {
	const talks = `echo 'setsid sh -c "until [ -e go ]; do sleep 0.05; done; seq 100000 && echo >talked" &' >daemon; `
	const thenWaits = ` --before='sh daemon' sh -c 'touch go; until [ -s talked ]; do sleep 0.05; done'; echo status $?`
	cases{
		"may print, beside a trainer": {talks + "rankshim" + thenWaits, `^status 0\n$`},
		"and beside a supervisor":     {talks + "rankshim --supervise" + thenWaits, `^status 0\n$`},
		"does not keep the master port": {`for launch in 1 2; do rankshim --master-port=29500 --before='sh -c "sleep 1000 & echo $! >>daemons"' true; echo status $?; done
			kill $(<daemons)`, `^status 0\nstatus 0\n$`},
		"leaves no zombie": {`rankshim --max-restarts=1 --health-check='sh -c "sleep 0.2 & echo $! >daemon"' sh -c '[ $TORCHELASTIC_RESTART_COUNT = 1 ] || exit 1
			while [ -e /proc/$(cat daemon) ]; do sleep 0.05; done' 2>/dev/null; echo status $?`, `^status 0\n$`},
	}.check(t)
}

func TestTheTrainersVariablesReachNoHelper(t *testing.T) {
	cases{"--save-signal": {`rankshim --save-signal=TERM --env LD_BIND_NOW=1 --env GOMAXPROCS=7 --env GODEBUG=inittrace=1 printenv LD_BIND_NOW GOMAXPROCS`, `^1\n7\n$`}}.check(t)
}

// A lease on a file holds up every open of it, as a file server does that has stopped answering.
func TestAProgramThatDoesNotAnswer(t *testing.T) {
	const held = `cp /bin/true program; cat >hold <<'END'
open F, "<program"; $SIG{IO} = "IGNORE"; fcntl(F, 1024, 1) or die $!; # F_SETLEASE, F_WRLCK
exit if fork;
close STDOUT; close STDERR; open H, ">held"; print H 1; close H;
select(undef, undef, undef, 0.05) until -e "go";
END
set -- --supervise --before='perl hold'; `
	cases{
		"at --timeout": {held + `rankshim "$@" --timeout=2 ./program; echo status $?; touch go`,
			`could not start: ./program does not answer within --timeout[^\n]*\nstatus 125\n$`},
		"at TERM": {held + `rankshim "$@" ./program & await held; until pgrep -P $! -f worker-starter.*program >/dev/null; do sleep 0.05; done
			kill $!; wait $!; echo status $?; touch go`, `status 143\n$`},
		"a check's": {held + `rankshim "$@" --timeout=2 --health-check=./program true; echo status $?; touch go`, `--health-check[^\n]* timed out after 2s.*status 125\n$`},
		"is no lost node": {held + `echo '[ $NODE_RANK = 1 ] || exec perl hold' >first; { await held; sleep 5; touch go; } &
			on 1-2 --supervise --node-timeout=2 --before='sh first' ./program; statuses`, `^statuses 0 0\n$`},
	}.check(t)
}

func TestOneTimeoutCoversPreparationAndRendezvous(t *testing.T) {
	// The launcher gives the config only after most of the time. Rank 1 comes when the rest has passed, but not a second timeout.
	cases{"a slow config": {`mkfifo run.yaml; export WORLD_SIZE=2 MASTER_ADDR=127.0.0.1 MASTER_PORT=29777
		{ sleep 5; echo 'A: 1' >run.yaml; sleep 4; echo >late; } &
		RANK=0 rankshim --timeout=6 --config run.yaml true; ls late; wait`, `timed out after 6s: 1 of 2 ranks arrived.*No such file`},
	}.check(t)
}

func TestAFrozenSupervisorsWorkersAreDeadBeforeASpareStarts(t *testing.T) {
	cases{"with a spare": {manage + `allocate 3; manage --spare-nodes=1 --node-timeout=3 sh -c '
		if [ $TORCHELASTIC_RESTART_COUNT = 1 ]; then echo state of the old: $(ps -o state= -p $(cat old)); exit; fi
		[ $RANK = 0 ] || { echo $$ >old; sleep 0.5; kill -STOP $PPID; }; exec sleep 1000'`,
		`replacing: n2 by n3\n[^\n]*\n(state of the old:( Z)?\n){2}status 0 `},
	}.check(t)
}

func TestSilenceEndsOnlyAJobThatHasStoppedToo(t *testing.T) {
	// Only the supervisor is silent. The 30 s are the default, which is what this is about.
	const pause = ` & await pid.n2 up; send STOP n2; until grep -q 'no word' output; do sleep 0.1; done; `
	cases{
		"it moves": {`on 1-2 --supervise sh -c 'echo >up; until [ -e go ]; do head -c 1000000 /dev/zero >file.$RANK; sleep 0.1; done'` + pause +
			`send CONT n2; until grep -q again output; do sleep 0.1; done; touch go; wait; statuses`,
			`^rankshim: warning: no word from n2 for 30s; the job goes on[^\n]*\nrankshim: every node answers again\nstatuses 0 0\n$`},
		"it stands still": {`on 1-2 --supervise sh -c 'echo >up; exec sleep 1000'` + pause + `await status.n1; send CONT n2; wait; statuses`,
			`rank 1 on n2 vanished: no word from it for 30s.*statuses 125 125\n$`},
	}.check(t)
}
