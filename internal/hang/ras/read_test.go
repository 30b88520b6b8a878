package ras

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rankshim/rankshim/internal/hang/stall"
	"github.com/rankshim/rankshim/internal/testing/tier"
)

func TestMain(m *testing.M) {
	tier.SeedRapid()
	m.Run()
}

// judge has every rank spin in one native call, so that only the account and the loads tell the ranks apart.
// The rank that is held sleeps instead, and its GPU is idle. Each rank was given a GPU that it does not use.
func judge(account *stall.Account, held int) stall.Verdict {
	e := stall.Evidence{NCCL: account, Ranks: map[string]stall.Witness{}}
	var ranks []stall.Summary
	for _, peer := range account.Peers {
		s := stall.Summary{
			Rank: stall.Rank{Name: fmt.Sprint("rank ", peer.Rank), Index: peer.Rank, Node: peer.Host},
			GPU:  true, Spins: true, Still: time.Hour, NoData: time.Hour, Stack: []stall.Frame{{File: "train.py", Line: 1}},
		}
		used := stall.GPU{Index: peer.GPU, UUID: s.Name, Load: &stall.Load{Busy: 100}}
		if peer.Rank == held {
			s.Spins, s.Idle, used.Load.Busy = false, time.Hour, 0
		}
		given := stall.GPU{Index: 99, UUID: "not " + s.Name, Load: new(stall.Load)}
		e.Ranks[s.Name] = stall.Witness{Hosts: []string{peer.Host}, PID: peer.PID, Given: given, GPUs: []stall.GPU{given, used}}
		ranks = append(ranks, s)
	}
	slices.SortFunc(ranks, func(a, b stall.Summary) int { return a.Index - b.Index })
	return stall.Judge(ranks, time.Minute, e)
}

// The files are unedited answers of NVIDIA's libnccl.so.2, version 2.32.7 unless the name says otherwise, on a stand-in for CUDA.
func TestRealAnswers(t *testing.T) {
	const nobody, lags = -1, "rank 1 has not entered AllReduce 4, which ranks 0,2-3 have"
	for _, test := range []struct {
		file          string
		held, suspect int
		partial       bool
		says          string
	}{
		{"lag.json", 1, 1, false, lags},
		{"lag-2.28.9.json", 1, 1, false, lags},
		{"lag-64-ranks-2.28.9.json", 1, 1, false, "rank 1 has not entered AllReduce 4, which ranks 0,2-63 have"},
		{"two-nodes.json", 1, 1, false, lags},
		{"two-nodes-ipv6.json", 1, 1, false, lags},
		{"pid-namespaces.json", 1, 1, false, lags},
		{"five-communicators.json", 1, 1, false, "rank 1 has not entered AllGather 1, which rank 0 has"},
		{"wrong-collective.json", nobody, 1, false, "rank 1 has called Broadcast where ranks 0,2-3 have called AllReduce"},
		{"equal.json", nobody, nobody, false, "the same collectives, which points at a GPU or the network"},
		{"run-ahead.json", nobody, nobody, false, "wait for their own GPUs, which points at a GPU or the network"},
		{"stopped.json", nobody, nobody, true, ""},
		{"exited.json", nobody, nobody, true, ""},
		{"during-setup-2.29.7.json", nobody, nobody, true, ""},
	} {
		account, err := read(strings.NewReader(answer(t, test.file)))
		if err != nil {
			t.Fatal(test.file, err)
		}
		v := judge(account, test.held)
		want := slices.DeleteFunc([]int{test.suspect}, func(rank int) bool { return rank == nobody })
		said := strings.Join(v.NCCL, "\n")
		if v.State != stall.Hung || !slices.Equal(v.Hang().Suspects, want) || account.Partial != test.partial ||
			!strings.Contains(said, test.says) || test.says == "" && said != "" {
			t.Errorf("%s: got %s with %v, and %q; partial is %v", test.file, v.State, v.Hang().Suspects, said, account.Partial)
		}
	}
}

// communicator takes each rank's pid, and its counts of AllReduce and Broadcast.
func communicator(ranks ...[3]int) string {
	var entries []string
	for rank, r := range ranks {
		entries = append(entries, fmt.Sprintf(
			`{"rank":%d,"host":"h","pid":%d,"nvml_dev":0,"collective_counts":{"AllReduce":%d,"Broadcast":%d}}`, rank, r[0], r[1], r[2]))
	}
	return `{"ranks":[` + strings.Join(entries, ",") + `]}`
}

func readAll(t interface{ Fatal(...any) }, communicators ...string) *stall.Account {
	account, err := read(strings.NewReader(`{"communicators":[` + strings.Join(communicators, ",") + `]}`))
	if err != nil {
		t.Fatal(err)
	}
	return account
}

func TestRanksThatAreEachPID1WithGPU0(t *testing.T) {
	world, pair := communicator([3]int{1, 4, 0}, [3]int{1, 4, 0}, [3]int{1, 3, 0}), communicator([3]int{1, 0, 0}, [3]int{1, 1, 0})
	account := readAll(t, pair, world)
	if v := judge(account, 2); !account.Partial || !slices.Equal(v.NCCL, []string{"NCCL: rank 2 has not entered AllReduce 4, which ranks 0-1 have"}) {
		t.Errorf("got %q from %+v", v.NCCL, account)
	}
}

func TestOfTwoRanksNeitherIsTheOddOne(t *testing.T) {
	v := judge(readAll(t, communicator([3]int{7, 4, 0}, [3]int{8, 3, 1})), -1)
	if v.Suspects != nil || !slices.Equal(v.NCCL, []string{"NCCL: rank 1 has called Broadcast where rank 0 has called AllReduce"}) {
		t.Errorf("got %s, and %q", v.Cause(), v.NCCL)
	}
}

// However far each host has run ahead, only a rank that made another call is named.
func TestRunningAheadIsNoMismatch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		program := rapid.SliceOfN(rapid.IntRange(1, 2), 1, 12).Draw(t, "kinds")
		ranks := make([][3]int, rapid.IntRange(3, 8).Draw(t, "size"))
		odd := rapid.IntRange(-1, len(ranks)-1).Draw(t, "odd")
		for rank := range ranks {
			ranks[rank][0] = 100 + rank
			for i, kind := range program[:rapid.IntRange(1, len(program)).Draw(t, "launched")] {
				if i == 0 && rank == odd {
					kind = 3 - kind
				}
				ranks[rank][kind]++
			}
		}
		for _, suspect := range judge(readAll(t, communicator(ranks...)), -1).Suspects {
			if suspect.Index != odd {
				t.Fatalf("rank %d is named for the counts %v", suspect.Index, ranks)
			}
		}
	})
}

// endless repeats its text, and counts what is read of it.
type endless struct {
	text string
	read int
}

func (e *endless) Read(into []byte) (int, error) {
	n := copy(into, e.text[e.read%len(e.text):])
	e.read += n
	return n, nil
}

func TestGarbledAnswersAreRefused(t *testing.T) {
	lag := answer(t, "lag.json")
	for name, text := range map[string]string{
		"cut off":   lag[:900],
		"text":      answer(t, "text-2.27.7.txt"),
		"no counts": strings.ReplaceAll(lag, "collective_counts", "other"),
		"escapes":   strings.ReplaceAll(lag, "AllR", `All\u001b`),
	} {
		if account, err := read(strings.NewReader(text)); err == nil {
			t.Errorf("%s: got %+v", name, account)
		}
	}
}

// What is not read cannot take memory.
func TestEndlessValuesAreRefusedEarly(t *testing.T) {
	const ranks = `{"communicators":[{"ranks":[`
	for start, repeated := range map[string]string{
		`{"a":"`: "a", `{"a":`: "[", `{"communicators":[`: "{},", ranks: "{},", ranks + `{"collective_counts":{`: `"a":1,`,
	} {
		rest := &endless{text: repeated}
		if _, err := read(io.MultiReader(strings.NewReader(start), rest)); err == nil || rest.read > 2*maxValue {
			t.Errorf("%s: got %v after %d bytes", start, err, rest.read)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(answer(f, "wrong-collective.json"))
	f.Add(answer(f, "five-communicators.json"))
	f.Fuzz(func(t *testing.T, text string) {
		account, err := read(strings.NewReader(text))
		if err != nil {
			return
		}
		for _, gap := range account.Gaps {
			if gap.Behind == nil || gap.Ahead == nil {
				t.Errorf("nobody lags or leads in %+v", gap)
			}
		}
		judge(account, 0)
	})
}

// Compare the bytes allocated, for answers of about one size.
func BenchmarkRead(b *testing.B) {
	ranks := make([][3]int, 16384)
	for i := range ranks {
		ranks[i] = [3]int{i, 4, 1}
	}
	whole := `{"communicators":[` + communicator(ranks...) + `]}`
	for name, text := range map[string]string{
		"true":    whole,
		"garbled": `{"communicators":[` + strings.Repeat("{},", len(whole)/3) + `{}]}`,
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = read(strings.NewReader(text))
			}
		})
	}
}
