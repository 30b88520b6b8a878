package loop

import "testing"

func TestResuming(t *testing.T) {
	const setup = `save() { mkdir -p "my out/step-$1"; touch -d "$2" "my out/step-$1/done"; }; export -f save
set -- --checkpoint='my out/step-*/done' --resume-args '--from {RANKSHIM_RESUME_DIR}'
show='echo "$# $1 [$2] $RANKSHIM_RESUME_FROM"'
`
	cases{
		"none yet": {setup + `on 1-2 "$@" sh -c "$show" -`, `^rankshim: no checkpoint matches my out/step-\*/done[^\n]*\n(0  \[\] \n){2}$`},
		"unsupervised": {setup + `save 9 10:00; save 10 10:00; save 20 09:00; mkdir "my out/step-30"; on 1-2 "$@" sh -c "$show; "'[ $$ = $SLURM_TASK_PID ]' -; statuses`,
			`^rankshim: resuming from my out/step-10/done\n(2 --from \[my out/step-10\] my out/step-10/done\n){2}statuses 0 0\n$`},
		"with no launcher": {setup + `save 1 10:00; rankshim "$@" sh -c "$show" -`, `\n2 --from \[my out/step-1\]`},
		"after a restart": {setup + `save 1 yesterday; on 1-2 "$@" --max-restarts=1 --log-dir=logs bash -c "$show; "'[ $TORCHELASTIC_RESTART_COUNT = 1 ] || { save 2 now; exit 1; }' -
			rankshim --status --json logs/ | grep -c -e '"path": "my out/step-[12]/done"' -e '^  "lost_seconds"'`, `resuming from my out/step-1/.*resuming from my out/step-2/done\n(2 --from \[my out/step-2\][^\n]*\n){2}3\n$`},
		"a folder that cannot be searched": {setup + `touch "my out"; rankshim "$@" echo trained; echo status $?`, `^rankshim: --checkpoint [^\n]*cannot be searched[^\n]*\nstatus 125\n$`},
		"a variable for the shell":         {`rankshim --checkpoint=a --resume-args='$RANKSHIM_RESUME_DIR' true; rankshim --checkpoint=a --resume-args='${RANKSHIM_RESUME_DIR}' true`, `^(rankshim: [^\n]*with no \$\n){2}$`},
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
