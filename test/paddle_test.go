// The real Paddle and PaddleRec. Their servers never leave, so --grace is short.

package test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rankshim/rankshim/internal/testing/clustertest"
)

// loopbackNames are hosts whose own names lead their peers nowhere, as on Debian.
var loopbackNames = options{Quirks: map[string]clustertest.Quirk{"node1": {OwnAddr: "127.0.1.1"}, "node2": {OwnAddr: "127.0.1.1"}}}

// wantTrained checks the output of a *_train.py script: the ranks' sum, and equal weights.
func wantTrained(t *testing.T, r result, hosts ...string) {
	t.Helper()
	weights := regexp.MustCompile(` weights=[0-9a-f]{16}`).FindString(r.Stdout)
	if weights == "" || strings.Count(r.Stdout, weights) != len(hosts) {
		t.Fatalf("want equal weights on %d ranks, got %s", len(hosts), r)
	}
	r.Stdout = strings.ReplaceAll(r.Stdout, weights, "")
	wantRankSum(t, r, hosts...)
}

func TestPaddleCollective(t *testing.T) {
	clustertest.Need(t, clustertest.Paddle)
	c := clustertest.New(t, loopbackNames)
	t.Run("data parallel", func(t *testing.T) {
		r := c.Run(t, login, "srun -N2 -n3 -m cyclic rankshim -- "+frameworkScript(t, clustertest.Paddle, "paddle_train.py"))
		wantTrained(t, r, "node1", "node2", "node1")
	})
	t.Run("automatic parallelism joins the ranks", func(t *testing.T) {
		r := c.Run(t, login, "srun -N2 rankshim --framework=paddle -- "+frameworkScript(t, clustertest.Paddle, "paddle_auto_sum.py"))
		wantRankSum(t, r, "node1", "node2")
	})
}

func TestPaddleParameterServers(t *testing.T) {
	launch := "srun -N2 rankshim --framework=paddle --servers=2 --grace=0.1 -- " + frameworkScript(t, clustertest.Paddle26, "paddle_ps.py")
	t.Run("ends with its trainers", func(t *testing.T) {
		c := clustertest.New(t, loopbackNames)
		r := c.Run(t, login, "PADDLE_WITH_GLOO=0 "+launch) // Gloo fails on such hosts
		wantRankSum(t, r, "node1", "node2")
		wantMessages(t, r, 0)
		wantNothingLeft(t, c, "node1", "node2")
	})
	t.Run("trainers meet over gloo, and a killed server fails the job", func(t *testing.T) {
		c := clustertest.New(t, options{})
		job := c.Background(t, login, launch+" --forever")
		job.AwaitOutput(t, "training with 2\n")
		// Not killTrainer: with gloo the server has a child, which has the same variables.
		must(t, c, "node2", `kill -KILL "$(<server1.pid)"`)
		wantOnce(t, job.Wait(t), 137, "server 1 on node2 was killed by SIGKILL")
		wantNothingLeft(t, c, "node1", "node2")
	})
}

// Stage 2 has a process on each host, so batches cross between the hosts on their way to stage 3.
func TestPaddleHeterogeneousPipeline(t *testing.T) {
	trainer := frameworkScript(t, clustertest.Paddle26, "paddle_stages.py")
	c := clustertest.New(t, loopbackNames)
	r := c.Run(t, login, "GLOG_minloglevel=1 srun -N2 rankshim --framework=paddle --servers=2 --heter-workers=2,1 --heter-devices=cpu,cpu "+
		"--grace=0.1 -- "+trainer)
	wantRankSum(t, r, "node1", "node2")
	wantMessages(t, r, 0)
	wantNothingLeft(t, c, "node1", "node2")
}

// The test plays a platform, which starts every process by itself and describes the job in its variables.
func TestPaddleKeepsAPlatformsRoles(t *testing.T) {
	c := clustertest.New(t, options{})
	addresses := strings.NewReplacer("ADDR1", c.Addr("node1"), "ADDR2", c.Addr("node2"))
	const trainers = "export PADDLE_TRAINERS_NUM=2 PADDLE_TRAINER_ENDPOINTS=ADDR1:12001,ADDR2:12001\n"
	both := func(t *testing.T, script string) {
		first := c.Background(t, "node1", addresses.Replace("id=0 POD_IP=ADDR1; "+trainers+script))
		second := c.Run(t, "node2", addresses.Replace("id=1 POD_IP=ADDR2; "+trainers+script))
		for _, r := range []result{first.Wait(t), second} {
			wantMessages(t, r, 0)
			wantMatch(t, r.Stdout, `rank=\d host=node\d sum=3`)
		}
	}
	t.Run("parameter server", func(t *testing.T) {
		const job = "export POD_IP PADDLE_PSERVERS_IP_PORT_LIST=ADDR1:12000; "
		launch := " rankshim --framework=paddle -- " + frameworkScript(t, clustertest.Paddle26, "paddle_ps.py")
		c.Background(t, "node1", addresses.Replace(trainers+job+"POD_IP=ADDR1 TRAINING_ROLE=PSERVER PADDLE_PORT=12000 exec"+launch))
		both(t, job+"TRAINING_ROLE=TRAINER PADDLE_PORT=12001 PADDLE_TRAINER_ID=$id"+launch)
	})
	t.Run("collective", func(t *testing.T) {
		both(t, "PADDLE_TRAINER_ID=$id PADDLE_CURRENT_ENDPOINT=$POD_IP:12001 PADDLE_MASTER=ADDR1:12002 PADDLE_DISTRI_BACKEND=gloo "+
			"GLOO_SOCKET_IFNAME=$(ip -o -4 addr show to $POD_IP | cut -d' ' -f2) rankshim -- "+frameworkScript(t, clustertest.Paddle, "paddle_train.py"))
	})
}

// Each of two files teaches the model one id. Inference, from what was saved,
// knows both only if every file was trained on.
func TestPaddleRec(t *testing.T) {
	clustertest.Need(t, clustertest.PaddleRec)
	c := clustertest.New(t, loopbackNames)
	script := fmt.Sprintf(`cd $(mktemp -dp .); cp %s/* .; mkdir data
		for id in 1 2; do yes "id:$id target:$((2 * id - 3))" | head -n 20 >data/$id; done
		run() {
			{ cat config.yaml; echo "mode: [$1]"; } >job.yaml
			$2 rankshim --grace=0.1 --launch-file job.yaml -- %s%s -u -m paddlerec.core.factory job.yaml
		}
		`, clustertest.Path(t, "test/testdata/frameworks/paddlerec"), frameworkEnv, clustertest.Tool(clustertest.PaddleRec, "bin/python"))
	for _, test := range []struct {
		name, launch string
		files        []string // what each trainer read
	}{
		{"train, then infer", "run fit,score", []string{"node1 1 2"}},
		{"local_cluster_train", "run local,score", []string{"node1 1", "node1 2"}},
		{"cluster_train", "run cluster 'srun -N2' && run score", []string{"node1 1", "node2 2"}},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := c.Run(t, "node1", script+test.launch)
			wantMessages(t, r, 0)
			found := func(pattern string) (all []string) {
				for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(r.Stdout+r.Stderr, -1) {
					all = append(all, match[1])
				}
				return slices.Sorted(slices.Values(all))
			}
			if got := found(`trained on (.*)`); !slices.Equal(got, test.files) {
				t.Errorf("want trainers and files %q, got %q: %s", test.files, got, r)
			}
			if got := slices.Compact(found(`guess: \[(.*)\]`)); !slices.Equal(got, []string{"-1.", "1."}) {
				t.Errorf("want the guesses -1 and 1, got %q: %s", got, r)
			}
		})
	}
}
