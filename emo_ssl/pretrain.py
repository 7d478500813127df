"""python -m emo_ssl.pretrain method=bsp_net data=manifest data.root=unlabelled.csv output_dir=encoder"""

from emo_ssl.run import main

if __name__ == "__main__":
    main("pretrain")
