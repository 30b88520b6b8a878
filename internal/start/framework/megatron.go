package framework

// Megatron selects GPU LOCAL_RANK, and restarts in-process on the two ports
// after the master's. Every job has both; the name is accepted so that one
// launch line can state what it runs.

var megatron = Framework{Name: "megatron"}
