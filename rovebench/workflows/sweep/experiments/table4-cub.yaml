# The paper's Table 4: the seven losses on CUB-200-2011.
#   rovebench run table4-cub --out runs/table4-cub
data: cub200
protocol: paper-2022
backbone: resnet50.tv_in1k
precision: fp32
seeds: 5
published: table4-cub
