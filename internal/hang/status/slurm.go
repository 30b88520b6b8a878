package status

// A Slurm job, from the login node: an overlapping step runs rankshim on each of
// the job's nodes, and each prints its ranks. Slurm lets only the job's
// owner and root start such a step.

import (
	"bufio"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rankshim/rankshim/internal/sys/hostlist"
	"github.com/rankshim/rankshim/internal/sys/slurm"
)

// StepVariable is set in that step, to the query as JSON in base64. Package main then calls Answer.
const StepVariable = "RANKSHIM_STATUS_STEP"

const (
	stepLimit = answerLimit + ncclLimit + time.Second
	// maxRetries bounds the steps of one node each.
	maxRetries = 64
)

type nodeAnswer struct {
	Node  string `json:"node"`
	Ranks []Rank `json:"ranks"`
}

// Answer returns this node's JSON in short lines of base64, since srun mixes long
// lines from several tasks. An empty line ends it.
func Answer() (string, error) {
	var q Query
	asked := base64.NewDecoder(base64.RawURLEncoding, strings.NewReader(os.Getenv(StepVariable)))
	if err := json.NewDecoder(asked).Decode(&q); err != nil {
		return "", fmt.Errorf("%s is for rankshim's own use; unset it", StepVariable)
	}
	ranks := OnNode(Local(q), os.Getenv("SLURMD_NODENAME"))
	data, _ := json.Marshal(nodeAnswer{os.Getenv("SLURMD_NODENAME"), ranks})
	var text strings.Builder
	for piece := range slices.Chunk(data, 600) {
		text.WriteString(base64.StdEncoding.EncodeToString(piece) + "\n")
	}
	return text.String() + "\n", nil
}

// A survey gathers the answers of one job's nodes.
type survey struct {
	Query // with several ids for an array or a heterogeneous job

	mu        sync.Mutex
	answers   map[string][]Rank // by node
	complaint string            // srun's first
}

// OfSlurmJob returns the job's ranks, and the nodes that did not answer.
func OfSlurmJob(job string, asked Query) (ranks []Rank, silent []string, err error) {
	listing, err := slurm.Run("squeue", "--noheader", "--jobs="+job, "--format=%A %U %T %N")
	if err != nil {
		return nil, nil, fmt.Errorf("no job %q is running here, and Slurm has none: %w", job, err)
	}
	q := &survey{Query: asked, answers: map[string][]Rank{}}
	nodes := map[string][]string{}
	state := "not in the queue"
	for line := range strings.Lines(listing) {
		f := append(strings.Fields(line), "", "", "", "")
		if os.Geteuid() != 0 && f[1] != fmt.Sprint(os.Geteuid()) {
			return nil, nil, fmt.Errorf("job %s is another user's; only its owner or root may look at it", job)
		}
		state = strings.ToLower(f[2])
		if state == "running" {
			q.Jobs = append(q.Jobs, f[0])
			nodes[f[0]], _ = hostlist.Expand(f[3])
		}
	}
	if q.Jobs == nil {
		return nil, nil, fmt.Errorf("job %s is %s, so there is nothing to look at", job, state)
	}
	var asking sync.WaitGroup
	for _, id := range q.Jobs {
		asking.Go(func() { q.ask(id, nodes[id]) })
	}
	asking.Wait()
	for _, id := range q.Jobs {
		silent = append(silent, q.missing(nodes[id])...)
	}
	if len(q.answers) == 0 {
		return nil, nil, fmt.Errorf("no node of job %s answered (%s); they must all see this rankshim's file",
			job, cmp.Or(q.complaint, "srun said nothing"))
	}
	seen := map[[2]string]bool{}
	for _, answer := range q.answers {
		for _, r := range answer {
			if !seen[r.key()] {
				seen[r.key()], ranks = true, append(ranks, r)
			}
		}
	}
	return ranks, silent, nil
}

// ask tries all nodes in one step. One dead node can hold up the launch of
// others, so those that are missing are then asked one by one.
func (q *survey) ask(id string, nodes []string) {
	q.step(id, nodes)
	missing := q.missing(nodes)
	if len(missing) < 2 {
		return
	}
	var asking sync.WaitGroup
	for _, node := range missing[:min(len(missing), maxRetries)] {
		asking.Go(func() { q.step(id, []string{node}) })
	}
	asking.Wait()
}

func (q *survey) missing(nodes []string) []string {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool { return q.answers[node] != nil })
}

func (q *survey) step(id string, nodes []string) {
	self, _ := os.Executable()
	ctx, cancel := context.WithTimeout(context.Background(), q.length()+stepLimit)
	defer cancel()
	asked, _ := json.Marshal(q.Query)
	export := "--export=" + StepVariable + "=" + base64.RawURLEncoding.EncodeToString(asked)
	cmd := slurm.Overlap(ctx, id, nodes, "--label", export, self, "--status")
	var complaints strings.Builder
	cmd.Stderr = &complaints
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err == nil {
		q.read(bufio.NewScanner(out))
		_ = cmd.Wait() // a node that failed shows as a missing answer
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	first, _, _ := strings.Cut(complaints.String(), "\n")
	q.complaint = cmp.Or(q.complaint, first)
	if err != nil {
		q.complaint = err.Error()
	}
}

// read takes what Answer wrote, with its task's label before each line.
func (q *survey) read(lines *bufio.Scanner) {
	lines.Buffer(nil, maxAnswer)
	partial := map[string][]byte{}
	for lines.Scan() {
		task, piece, _ := strings.Cut(lines.Text(), ": ")
		if piece != "" {
			decoded, _ := base64.StdEncoding.DecodeString(piece)
			partial[task] = append(partial[task], decoded...)
			continue
		}
		var a nodeAnswer
		if json.Unmarshal(partial[task], &a) == nil {
			q.mu.Lock()
			q.answers[a.Node] = append([]Rank{}, a.Ranks...)
			q.mu.Unlock()
		}
	}
}
