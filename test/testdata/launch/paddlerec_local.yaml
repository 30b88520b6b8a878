workspace: models/rank/dnn
mode: [ps, collective, fit, score]
runner:
- {name: ps, class: local_cluster_train, worker_num: 2, distribute_strategy: GEO}
- {name: collective, class: train, device: gpu, selected_gpus: "7,5"}
- {name: fit, class: train, device: gpu, selected_gpus: "6"}
- {name: score, class: infer, epochs: 2}
phase:
- {name: all}
