package loop

import "testing"

func TestResuming(t *testing.T) {
	const setup = `save() { mkdir -p "my out/step-$1"; touch -d "$2" "my out/step-$1/done"; }; export -f save
set -- --checkpoint='my out/step-*/done' --resume-args '--from {RANKSHIM_RESUME_DIR}'
show='echo "$# $1 [$2] $RANKSHIM_RESUME_FROM"'
`
	cases{
		"none yet": {setup + `on 1-2 "$@" sh -c "$show" -`, `^rankshim: no checkpoint matches my out/step-\*/done[^\n]*\n(0  \[\] \n){2}$`},
		"unsupervised": {setup + `save 9 10:00; save 10 10:00; save 8 09:00; mkdir "my out/step-30"; on 1-2 "$@" sh -c "$show; "'[ $$ = $SLURM_TASK_PID ]' -; statuses`,
			`^rankshim: resuming from my out/step-10/done\n(2 --from \[my out/step-10\] my out/step-10/done\n){2}statuses 0 0\n$`},
		"with no launcher": {setup + `save 1 10:00; rankshim "$@" sh -c "$show" -`, `\n2 --from \[my out/step-1\]`},
		"after a restart": {setup + `save 1 yesterday; on 1-2 "$@" --max-restarts=1 --log-dir=logs bash -c "$show; "'[ $TORCHELASTIC_RESTART_COUNT = 1 ] || { save 2 now; exit 1; }' -
			rankshim --status --json logs/ | grep -c -e '"path": "my out/step-[12]/done"' -e '^  "lost_seconds"'`, `resuming from my out/step-1/.*resuming from my out/step-2/done\n(2 --from \[my out/step-2\][^\n]*\n){2}3\n$`},
		"a folder that cannot be searched": {setup + `touch "my out"; rankshim "$@" echo trained; echo status $?`, `^rankshim: --checkpoint [^\n]*cannot be searched[^\n]*\nstatus 125\n$`},
		"a checkpoint that was cut short": {setup + `save 1 10:00; save 2 11:00; on 1-2 "$@" --max-restarts=5 --log-dir=logs sh -c '[ "$2" = "my out/step-1" ]' -
			statuses; grep -h -e failed_twice -e passed_over logs/.latest/verdict*`, `from my out/step-2/.*from my out/step-2/.*second failure in a row from: my out/step-2/done\n` +
			`.*may be cut short[^\n]*\nrankshim: resuming from my out/step-1/done\nstatuses 0 0\n *"failed_twice_from": "my out/step-2/done"\n *"passed_over": "my out/step-2/done"\n$`},
		"one that has vanished": {setup + `save 1 10:00; rankshim "$@" --max-restarts=1 sh -c 'echo trains; rm -r "my out"; exit 1'; echo status $?`,
			`^[^\n]*\ntrains\n.*--checkpoint on \S+ matches nothing to resume from, though the last attempt had my out/step-1/done[^\n]*\nstatus 125\n$`},
		"a copy that lost its times": {setup + `save 1500 10:00; save 500 11:00; rankshim "$@" echo trained; rankshim "$@" --dry-run true`,
			`^(rankshim: --checkpoint [^\n]*matches my out/step-1500/done, and also my out/step-500/done[^\n]*\n){2}$`},
		"a link before ..":         {`mkdir -p real/code real/out; ln -s real/code link; touch real/out/c1; rankshim --quiet --checkpoint='link/../out/c*' sh -c 'ls $RANKSHIM_RESUME_DIR'`, `^c1\n$`},
		"a name that is not UTF-8": {`touch $'c\xff'; on 1-2 --checkpoint='c*' echo trained`, `^rankshim: [^\n]*"c.xff", which is not UTF-8[^\n]*\n$`},
		"a variable for the shell": {`rankshim --checkpoint=a --resume-args='$RANKSHIM_RESUME_DIR' true; rankshim --checkpoint=a --resume-args='${RANKSHIM_RESUME_DIR}' true`, `^(rankshim: [^\n]*with no \$\n){2}$`},
	}.check(t)
}

// The trainer needs its loader to save. With no handler for a warning, both would die of one.
const savesOnTERM = `cat >train <<'END'
$| = 1; $loader = fork or exec "sleep", 1000;
$SIG{TERM} = sub { select undef, undef, undef, 0.5; $alive = !waitpid $loader, 1; print "saved, loader alive: $alive\n"; system "touch $ENV{SAVE}" if $ENV{SAVE}; exit };
open F, ">up.$ENV{RANK}"; print F "$$ $loader\n"; close F; sleep 1 while 1;
END
`

func TestASignalToSave(t *testing.T) {
	const saved = `(saved, loader alive: 1\n.*){2}`
	const warn = ` & await up.0 up.1; send USR1 n1; send USR1 n2; wait; cat asked`
	const flags = "on 1-2 --requeue --save-signal=TERM --checkpoint='ckpt*' "
	cases{
		"TERM spares the loader": {savesOnTERM + `on 1-2 --supervise perl train & await up.0 up.1; send TERM n1; wait; statuses`, saved + `statuses 0 0\n$`},
		"TERM passes a wrapper":  {savesOnTERM + `on 1-2 --supervise bash -c 'perl train | cat; true' & await up.0 up.1; send TERM n1; send TERM n2; wait`, saved},
		"a warning":              {savesOnTERM + "SAVE=ckpt1 " + flags + "perl train" + warn, saved + `rankshim: job 7 is requeued\nscontrol requeue 7\n$`},
		"a warning to every process": {savesOnTERM + flags + `perl train & await up.0 up.1; kill -USR1 $(cat up.*) $(pgrep -P $(<pid.n1)) $(pgrep -P $(<pid.n2)) $(cat pid.*); wait; cat asked`,
			saved + `rankshim: job 7 is requeued\n.*scontrol requeue 7\n$`},
		"nothing is saved": {savesOnTERM + "touch -d yesterday ckpt0; " + flags + "perl train" + warn, `requeued\n  no new checkpoint was saved after the warning \(the newest: ckpt0\)`},
	}.check(t)
}

func TestRequeuesRememberTheCheckpoints(t *testing.T) {
	// launch N COMMAND is the job's launch after N requeues, whose trainer runs COMMAND at the warning.
	const launch = `rm scontrol; printf '#!/bin/sh\necho JobId=7 UserId=u JobState=RUNNING Restarts=$SLURM_RESTART_COUNT\n' >scontrol; chmod +x scontrol
launch() { SLURM_RESTART_COUNT=$1 rankshim --quiet --requeue --checkpoint='c*' sh -c "trap '$2; exit' USR1; kill -USR1 \$PPID; while sleep 0.05; do :; done" 2>&1 |
	grep -o -e 'is requeued' -e 'is not requeued: [^;]*' -e 'matches nothing'; echo ${PIPESTATUS[0]}; }
`
	const again = `is requeued\n0\n`
	cases{
		"a trainer that never saves": {launch + `for n in 0 1 2; do launch $n :; done`, `^(` + again + `){2}is not requeued: 3 launches in a row [^\n]*none\)\n125\n$`},
		"one that has stopped saving": {launch + `launch 0 :; launch 1 "touch c1"; for n in 2 3 4; do launch $n :; done; ls -A | grep -c rankshim-job`,
			`^(` + again + `){4}is not requeued: 3 launches in a row [^\n]*c1\)\n125\n0\n$`},
		"a folder that has vanished": {launch + `touch c1; launch 0 :; rm c1; launch 1 :`, `^` + again + `matches nothing\n125\n$`},
	}.check(t)
}
