package history

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rankshim/rankshim/internal/sys/words"
	"github.com/rankshim/rankshim/internal/testing/tier"
)

func TestMain(m *testing.M) {
	time.Local = time.UTC
	os.Exit(m.Run())
}

// logs writes a folder for each launch. A line is "HH:MM:SS event keys".
func logs(t *testing.T, launches map[string]string) string {
	dir := t.TempDir()
	for name, lines := range launches {
		text := regexp.MustCompile(`(?m)^\t*(\d\S+) (\w+)(.*)$`).ReplaceAllString(strings.TrimSpace(lines), `{"time":"2026-03-01T${1}Z","event":"$2"$3}`)
		write(t, filepath.Join(dir, "20260301-"+name, "events.jsonl"), text+"\n")
	}
	return dir
}

func write(t *testing.T, file, text string) {
	if _ = os.MkdirAll(filepath.Dir(file), 0o755); os.WriteFile(file, []byte(text), 0o644) != nil {
		t.Fatal("cannot write", file)
	}
}

func want(t *testing.T, dir, pattern string) *History {
	t.Helper()
	h, err := Read(dir)
	if err != nil {
		t.Fatal(err)
	}
	if text := regexp.MustCompile(`  +`).ReplaceAllString(h.Text(false), "|"); !regexp.MustCompile(pattern).MatchString(text) {
		t.Errorf("want %s, got\n%s", pattern, text)
	}
	return h
}

func attempt(restart int, saved string) string {
	text := fmt.Sprintf(` ,"runner":0,"restart":%d,"tasks":[{"node":"n1"},{"node":"n2"}]`, restart)
	if saved == "none" {
		return text + `,"checkpoint":{}`
	} else if saved != "" {
		return text + `,"checkpoint":{"path":"c","saved":"2026-03-01T` + saved + `Z"}`
	}
	return text
}

func fails(restart int, more string) string {
	return fmt.Sprintf(` ,"runner":0,"restart":%d,"verdict":{"status":1,"failure":{"name":"rank 1","role":"worker","node":"n2","how":"exited with status 1"}%s}`, restart, more)
}

var requeuedRun = map[string]string{
	"100000-41-aaaaaa": `
		10:00:00 launch
		10:00:10 attempt` + attempt(0, "none") + `
		10:30:00 hang ,"text":"the job has hung for 5m: rank 0 is slow"
		10:31:00 moving
		11:00:00 failure` + fails(0, `,"evidence":[{"node":"n2","what":"GPU 1 is lost"}],"replaced":"n2 by n3"`) + `
		11:00:20 failure ,"runner":0,"restart":1,"verdict":{"status":125,"failure":{"name":"--health-check","node":"n3","how":"exited with status 1"}}
		11:01:00 attempt` + attempt(1, "10:50:00") + `
		11:55:00 hang ,"text":"the job has hung for 5m: rank 1 on n2 is at a.py:3"
		12:00:00 hang ,"text":"the job has hung for 10m: rank 1 on n2 is at a.py:3"
		12:00:00 failure` + fails(1, `,"hang":{}`) + `
		12:00:30 attempt` + attempt(2, "10:50:00") + `
		13:00:00 signal ,"signal":"SIGUSR1"
		13:00:40 success ,"runner":0,"restart":2
		13:00:41 requeue`,
	"150041-41-bbbbbb": `
		15:00:41 launch
		15:00:50 attempt` + attempt(0, "13:00:35") + `
		16:00:00 success ,"runner":0,"restart":0`,
}

func TestARunAcrossARequeue(t *testing.T) {
	h := want(t, logs(t, requeuedRun), "^"+regexp.QuoteMeta(`ATTEMPT|STARTED (UTC)|RAN|LOST|NODES|END
1|Mar 01 10:00:10|59m50s|17m|n[1-2]|on n2, GPU 1 is lost; replaced n2 by n3
-|-|-|-|-|--health-check on n3 exited with status 1
2|Mar 01 11:01:00|59m|59m30s|n[1-2]|hung: rank 1 on n2 is at a.py:3
3|Mar 01 12:00:30|1h0m10s|2h0m15s|n[1-2]|after SIGUSR1, succeeded
4|Mar 01 15:00:50|59m10s|0s|n[1-2]|succeeded
named in 2 failures: n2
lost: 3h16m45s (hung 16m, restarting 1m40s, queued 120m, work since a checkpoint 59m5s)
`)+"$")
	if len(h.Attempts) != 4 || h.Total != 11805 {
		t.Errorf("got %d attempts, which lost %v s", len(h.Attempts), h.Total)
	}
}

func TestAHangThatEndedIsNotAlsoLostWork(t *testing.T) {
	want(t, logs(t, map[string]string{"100000-aaaaaa": `
		10:00:00 attempt` + attempt(0, "none") + `
		10:15:00 hang ,"text":"the job has hung for 5m: slow"
		10:16:00 moving
		10:30:00 failure` + fails(0, "") + `
		10:30:00 attempt` + attempt(1, "10:12:00")}), `least 20m \(hung 6m, .* checkpoint 14m\)`)
}

func TestOnlyARequeueCountsAsTheQueue(t *testing.T) {
	first := "10:00:00 attempt" + attempt(0, "") + "\n11:00:00 failure" + fails(0, "")
	second := func(keys string) string { return "12:00:00 launch" + keys + "\n12:00:00 attempt" + attempt(0, "") }
	want(t, logs(t, map[string]string{"100000-41.0-aaaaaa": first, "120000-41.0-bbbbbb": second(` ,"requeues":1`), "113000-42.0-cccccc": "11:30:00 launch"}), `queued 60m\)`)
	want(t, logs(t, map[string]string{"100000-41.0-aaaaaa": first, "120000-41.1-bbbbbb": second("")}), `^RUN(?s:.*)queued 0s\)`)
	want(t, logs(t, map[string]string{"100000-41.0-aaaaaa": first + "\n11:00:01 requeue", "120000-42.0-bbbbbb": second("")}), `^RUN(?s:.*)queued 0s\)`)
}

func TestAJobThatStillRuns(t *testing.T) {
	want(t, logs(t, map[string]string{"100000-aaaaaa": "10:00:00 attempt" + attempt(0, "") + `
		10:15:00 hang ,"text":"the job has hung for 5m: rank 0 is asleep"`}),
		`\n1\|Mar 01 10:00:00\|-\|-\|n\[1-2\]\|hung since Mar 01 10:10:00: rank 0 is asleep\nnot known: .*still running`)
}

// testdata has the folders of earlier releases, as those wrote them. Those with "requeued" in their names are from real Slurm.
func TestFoldersOfEarlierReleases(t *testing.T) {
	want(t, "testdata/v1", `END\n(\d\|-\|-\|-\|-\|rank 0 on node1 exited with status 7\n){2}3.*succeeded\nnamed in 2 failures: node1\nnot known: the times of 3 .*\nlost: not known\n$`)
	for _, dir := range []string{"testdata/v2", "testdata/v2/.latest"} {
		want(t, dir, `status 7\n2.*\|6s\|5s\|node1\|hung: rank 0 on node1 is asleep\n3.*succeeded\n(.*\n)*lost: at least 5s \(hung 5s, restarting 0s, queued 0s\)\n$`)
	}
	want(t, "testdata/v1-requeued", `^ATTEMPT.*\n1.*\n2.*succeeded\n`)
	for _, dir := range []string{"v2-requeued", "v3-requeued", "v3-requeued-without-srun"} {
		h := want(t, "testdata/"+dir, `^ATTEMPT.*\n1.*status 7\n2.*after SIGUSR1, succeeded\n3.*\|succeeded\n`)
		if len(h.Runs[0].Launches) != 2 || h.Queued == 0 {
			t.Errorf("%s: got the launches %v, and %v s in the queue", dir, h.Runs[0].Launches, h.Queued)
		}
	}
	dir := t.TempDir()
	write(t, dir+"/20260301-100000-aaaaaa/1-train/rank0.attempt0.log", "")
	write(t, dir+"/20260301-100000-aaaaaa/1-train/verdict.json", `{"status": 0}`)
	write(t, dir+"/20260301-100000-aaaaaa/2-test/rank0.attempt0.log", "")
	want(t, dir, `\n1.*succeeded\n2.*none on record\n`)
}

func TestARecordCutAnywhere(t *testing.T) {
	dir, random := logs(t, requeuedRun), tier.Random()
	file := filepath.Join(dir, "20260301-100000-41-aaaaaa", "events.jsonl")
	whole, _ := os.ReadFile(file)
	for range 300 {
		part := string(whole[:1+random.IntN(len(whole)-1)])
		write(t, file, part)
		h, sum := want(t, dir, `\|succeeded\n`), 0.0
		for _, a := range h.Attempts {
			sum += a.Total
		}
		last := part[strings.LastIndexByte(part, '\n')+1:]
		cut := last != "" && !strings.Contains(string(whole), last+"\n")
		if h.Total > 11805 || math.Abs(sum-h.Total) > 0.01 || cut != strings.Contains(h.Text(false), "cut off") {
			t.Fatalf("cut after %q:\n%s", last, h.Text(false))
		}
	}
}

func TestALongHistoryFitsAScreen(t *testing.T) {
	var lines string
	for i := range 50 {
		lines += fmt.Sprintf("10:%02d:00 attempt%s\n10:%02[1]d:30 failure%[3]s\n", i, attempt(i, ""), fails(i, ""))
	}
	h := want(t, logs(t, map[string]string{"100000-aaaaaa": lines}), `\n50\|.*\nand 36 earlier`)
	if short, long := strings.Count(h.Text(false), "\n"), strings.Count(h.Text(true), "\n"); short > 24 || long < 51 {
		t.Errorf("got %d lines, and %d with all", short, long)
	}
}

func TestAFolderWithNoRecords(t *testing.T) {
	if _, err := Read(t.TempDir()); err == nil || !strings.Contains(err.Error(), "give the folder that --log-dir named") {
		t.Errorf("got %v", err)
	}
}

func TestNewRecordsNeedNoNamesOrProse(t *testing.T) {
	launch := func(requeues int) string {
		return fmt.Sprintf(` launch ,"format":4,"job":"41","requeues":%d`, requeues) + "\n"
	}
	want(t, logs(t, map[string]string{
		"z": "10:00:00" + launch(0) + "10:00:00 attempt" + attempt(0, "") + `
			10:10:00 hang ,"text":"has hung for 1h: no","hung_seconds":120,"cause":"rank 1 is asleep"
			10:10:00 failure` + fails(0, `,"hang":{}`),
		"a": "11:10:00" + launch(1) + "11:10:00 attempt" + attempt(0, ""),
	}), `\n1.*hung: rank 1 is asleep\n2(?s:.*)hung 2m, restarting 0s, queued 60m`)
}

func TestEachTrialIsARunOfItsOwn(t *testing.T) {
	launch := func(at string, element, requeues int) string {
		return fmt.Sprintf(`%s launch ,"format":4,"command":["rankshim","train"],"job":"4%d","array_element":"40_%[2]d","requeues":%d`, at, element, requeues) +
			"\n" + at + " attempt" + attempt(0, "")
	}
	const succeeds = ` success ,"runner":0,"restart":0`
	dir := logs(t, map[string]string{
		"a": launch("10:00:00", 1, 0) + "\n10:30:00" + succeeds, "b": launch("10:00:01", 2, 0) + "\n10:05:00 failure" + fails(0, ""),
		"c": launch("11:00:00", 1, 1) + "\n11:30:00" + succeeds,
	})
	for name, rate := range map[string]string{"a": "0.1", "b": "0.2", "c": "0.1"} {
		write(t, filepath.Join(dir, "20260301-"+name, "overrides.json"), `[{"override": "--seed=1"}, {"override": "--lr=`+rate+`"}]`)
	}
	h := want(t, dir, "^"+regexp.QuoteMeta(`RUN|WITH|ATTEMPTS|LOST|END
job 40_1|--lr=0.1|2|30m|succeeded
job 40_2|--lr=0.2|1|0s|rank 1 on n2 exited with status 1

job 40_1:
ATTEMPT`)+`.*\n1.*\n2.*\n\n`)
	if len(h.Attempts) != 3 || h.Attempts[2].Run != 1 || *h.Runs[1].Status != 1 {
		t.Errorf("got %s", words.JSON(h))
	}
}
