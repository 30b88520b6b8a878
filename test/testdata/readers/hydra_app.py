"""A Hydra application with one config group."""

import hydra


@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(config):
    print(f"seed={config.seed} optim={config.optim}")


main()
