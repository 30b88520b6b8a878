workspace: models/rank/dnn
mode: [online, collective]
runner:
- {name: online, class: cluster_train, device: gpu, selected_gpus: "6", server_num: 2, runner_class_path: online.py}
- {name: collective, class: cluster_train, device: gpu, fleet_mode: collective, selected_gpus: "5"}
phase:
- {name: all}
