# The tests make data/, and choose the runners with a line "mode: [...]".
workspace: .
dataset:
- {name: rows, type: DataLoader, batch_size: 1, data_path: "{workspace}/data", sparse_slots: id, dense_slots: "target:1"}
hyper_parameters:
  optimizer: {class: SGD, learning_rate: 0.25}
phase:
- {name: all, model: "{workspace}/model.py", dataset_name: rows, thread_num: 1}
runner:
- &fit {name: fit, class: train, epochs: 1, save_checkpoint_path: saved, terminal_class_path: "{workspace}/report.py"}
# Not sync: Paddle 1.8's barrier deadlocks if one trainer's main thread is delayed at the wrong moment.
- {<<: *fit, name: local, class: local_cluster_train, worker_num: 2, server_num: 2, distribute_strategy: async,
   runner_class_path: &runner "{workspace}/barrier.py"}
- {<<: *fit, name: cluster, class: cluster_train, server_num: 2, distribute_strategy: async, runner_class_path: *runner}
- {name: score, class: infer, init_model_path: saved, print_interval: 1}
