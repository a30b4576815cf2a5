title: 'CBA, Table 4: backbones'
note: >-
  The paper's figures are on VioMusic, with MAE on a scale of 0 to 1; ours are in the labels' units.
recipe: cba
metrics: [pearson, mae]
settings: {model.network.descriptors: []}
seeds: [0]
variations:
  - name: VGG16
    settings: {model.network.backbone: vgg16}
    paper: {arousal/pearson: 0.524, arousal/mae: 0.124, valence/pearson: 0.576, valence/mae: 0.129}
  - name: ResNet50
    settings: {model.network.backbone: resnet50}
    paper: {arousal/pearson: 0.544, arousal/mae: 0.133, valence/pearson: 0.494, valence/mae: 0.129}
  - name: ResNet101
    settings: {model.network.backbone: resnet101}
    paper: {arousal/pearson: 0.446, arousal/mae: 0.123, valence/pearson: 0.465, valence/mae: 0.14}
  - name: ResNet152
    settings: {model.network.backbone: resnet152}
    paper: {arousal/pearson: 0.57, arousal/mae: 0.126, valence/pearson: 0.573, valence/mae: 0.124}
  - name: InceptionV3
    settings: {model.network.backbone: inception_v3}
    paper: {arousal/pearson: 0.457, arousal/mae: 0.151, valence/pearson: 0.401, valence/mae: 0.152}
  - name: InceptionResNetV2
    settings: {model.network.backbone: inception_resnet_v2}
    paper: {arousal/pearson: 0.438, arousal/mae: 0.157, valence/pearson: 0.409, valence/mae: 0.15}
  - name: DenseNet121
    settings: {model.network.backbone: densenet121}
    paper: {arousal/pearson: 0.612, arousal/mae: 0.12, valence/pearson: 0.592, valence/mae: 0.13}
  - name: DenseNet169
    settings: {model.network.backbone: densenet169}
    paper: {arousal/pearson: 0.579, arousal/mae: 0.125, valence/pearson: 0.599, valence/mae: 0.123}
  - name: DenseNet201
    settings: {model.network.backbone: densenet201}
    paper: {arousal/pearson: 0.59, arousal/mae: 0.125, valence/pearson: 0.537, valence/mae: 0.128}
  - name: Xception
    settings: {model.network.backbone: legacy_xception}
    paper: {arousal/pearson: 0.41, arousal/mae: 0.15, valence/pearson: 0.42, valence/mae: 0.141}
