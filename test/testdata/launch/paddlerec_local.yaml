workspace: models/rank/dnn
mode: [collective, fit, score]
runner:
- {name: collective, class: train, device: gpu, selected_gpus: "7,5"}
- {name: fit, class: train, device: gpu, selected_gpus: "6"}
- {name: score, class: infer, epochs: 2}
phase:
- {name: all}
