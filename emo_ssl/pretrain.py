"""python -m emo_ssl.pretrain method=bsp_net data=manifest data.root=unlabelled.csv output_dir=encoder"""

from emo_ssl.cli.launch import launch
from emo_ssl.run import run

if __name__ == "__main__":
    launch(run, "pretrain")
