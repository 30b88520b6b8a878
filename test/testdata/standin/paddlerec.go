package main

// PaddleRec's trainer picks its engine by variables with dots in their names.

import (
	"fmt"
	"os"
	"strings"
)

func paddleRec() {
	engine, fleet := text("train.trainer.engine"), text("fleet_mode")
	require(text("train.trainer.trainer") == "GeneralTrainer", "unknown trainer class")
	require(!strings.Contains(os.Getenv("FLAGS_selected_gpus"), ","), "FLAGS_selected_gpus is not one index")
	notes = fmt.Sprintf(" (%s: %s %s %s)", text("mode"), text("train.trainer.executor_mode"), engine, fleet)
	note("train.trainer.strategy", "PADDLEREC_GPU_NUMS", "PADDLEREC_CLUSTER_TYPE")
	if engine == "single" {
		note("TRAINING_ROLE", "PADDLE_TRAINERS_NUM", "worker_num") // none, unless an earlier runner's leak
		noteCards()
		report("alone")
		return
	}
	require((fleet == "PS") == (os.Getenv("PADDLE_PSERVERS_IP_PORT_LIST") != ""), "the servers do not suit fleet_mode=%s", fleet)
	paddle()
}
