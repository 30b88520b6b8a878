package main

// Paddle's role maker. Servers never leave.

import (
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

func paddle() {
	require(os.Getenv("http_proxy")+os.Getenv("https_proxy") == "", "a proxy is set")
	if os.Getenv("FLAGS_START_PORT") != "" {
		note("PADDLE_PORT")
	}
	noteCards()
	if os.Getenv("PADDLE_PSERVERS_IP_PORT_LIST") == "" {
		collective()
		return
	}
	own := ipv4("POD_IP") + ":" + text("PADDLE_PORT")
	roles := map[string]func(string, net.Listener){"PSERVER": server, "TRAINER": trainer}
	role := roles[text("TRAINING_ROLE")]
	require(role != nil, "bad TRAINING_ROLE %q", text("TRAINING_ROLE"))
	require(text("PADDLE_GLOO_RENDEZVOUS") == "3", "gloo does not meet by HTTP")
	role(own, listen(own))
}

func noteCards() {
	if cards := os.Getenv("FLAGS_selected_gpus"); cards != "" {
		visible := strings.Split(text("CUDA_VISIBLE_DEVICES"), ",")
		var physical []string
		for position := range strings.SplitSeq(cards, ",") {
			physical = append(physical, visible[must(strconv.Atoi(position))])
		}
		notes += " cards=" + strings.Join(physical, ",")
	}
}

func position(own, name string) int {
	i := slices.Index(endpoints(name), own)
	require(i >= 0, "%s is not in %s=%s", own, name, os.Getenv(name))
	return i
}

func trainerID(own string) int {
	id := number("PADDLE_TRAINER_ID")
	require(position(own, "PADDLE_TRAINER_ENDPOINTS") == id, "%s is not trainer %d's endpoint", own, id)
	require(len(endpoints("PADDLE_TRAINER_ENDPOINTS")) == number("PADDLE_TRAINERS_NUM"), "the trainers' list and count differ")
	return id
}

func collective() {
	own, size := text("PADDLE_CURRENT_ENDPOINT"), number("PADDLE_TRAINERS_NUM")
	id, store := trainerID(own), text("MASTER_ADDR")+":"+text("MASTER_PORT")
	require(store == text("PADDLE_MASTER"), "PADDLE_MASTER is not %s", store)
	var serving sync.WaitGroup
	serving.Go(func() { serve(listen(own), size, unchanged) })
	if id == 0 {
		serving.Go(func() { serve(listen(":"+text("MASTER_PORT")), size, unchanged) })
	}
	push([]string{store}, 0)
	sum := push(endpoints("PADDLE_TRAINER_ENDPOINTS"), id+1) / size
	serving.Wait()
	report("rank %d sum=%d", id, sum)
}

func server(own string, l net.Listener) {
	id, trainers := position(own, "PADDLE_PSERVERS_IP_PORT_LIST"), number("PADDLE_TRAINERS_NUM")
	require(os.Getenv("PADDLE_TRAINER_ID") == "", "a server has a trainer's id")
	if id == 0 {
		serve(listen(text("PADDLE_GLOO_HTTP_ENDPOINT")), trainers, unchanged)
	}
	serve(l, trainers, func(sum int) int {
		report("server %d sum=%d", id, sum)
		return sum
	})
	time.Sleep(time.Hour)
}

func trainer(own string, _ net.Listener) {
	id := trainerID(own)
	push(endpoints("PADDLE_GLOO_HTTP_ENDPOINT"), 0)
	sum := push(endpoints("PADDLE_PSERVERS_IP_PORT_LIST"), id+1)
	report("trainer %d sum=%d", id, sum)
}
