package stall

import "testing"

func TestWhatAStackWaitsFor(t *testing.T) {
	for _, root := range []string{site, "/opt/pytorch", "/home/u/vendor"} {
		in := func(file, function string) Frame {
			return Frame{File: root + "/torch/" + file, Line: 9, Function: function}
		}
		backward := []Frame{in("autograd/graph.py", "_engine_run_backward"), in("_tensor.py", "backward")}
		gather := in("distributed/distributed_c10d.py", "all_gather_into_tensor")
		for name, test := range map[string]struct {
			main, other []Frame
			want        Wait
		}{
			"backward": {backward, nil, Device},
			"DDP's start": {
				[]Frame{in("distributed/utils.py", "_verify_param_shape_across_processes"), in("nn/parallel/distributed.py", "__init__")}, nil, Collective},
			"FSDP's start":                   {[]Frame{gather, in("distributed/fsdp/_flat_param.py", "unshard")}, nil, Collective},
			"a functional collective":        {[]Frame{in("_ops.py", "__call__"), in("distributed/_functional_collectives.py", "all_reduce")}, nil, Collective},
			"a collective in backward":       {backward, []Frame{gather}, Collective},
			"a collective in another thread": {backward, []Frame{gather, stdlib("threading.py", "run")}, Device},
			"a layer":                        {[]Frame{in("nn/modules/linear.py", "forward")}, nil, ""},
		} {
			s := follow(Rank{}, func(_ int, p, _ *Process) {
				p.Main.Call, p.Main.Stack, p.Threads = "futex", append(test.main, own(4)), []Thread{{Stack: test.other}}
			})
			if where := group([]Summary{s}, nil)[0].Where(); s.Wait != test.want || where != own(4) {
				t.Errorf("%s in %s: got %q at %v", name, root, s.Wait, where)
			}
		}
	}
}

func TestPlace(t *testing.T) {
	for file, want := range map[string]string{
		"/opt/pytorch/torch/autograd/graph.py": "torch/autograd/graph.py:0",
		site + "/horovod/torch/optim/sgd.py":   "horovod/torch/optim/sgd.py:0",
		"/home/u/torch/train.py":               "train.py:0",
	} {
		if got := (Frame{File: file}).Place(); got != want {
			t.Errorf("%s: got %s", file, got)
		}
	}
}
