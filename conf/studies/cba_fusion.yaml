title: 'CBA, Table 7: feature fusion'
note: >-
  The paper's figures are on VioMusic, with MAE on a scale of 0 to 1; ours are in the labels' units.
recipe: cba
metrics: [pearson, mae]
seeds: [0]
variations:
  - name: Mel
    settings: {model.network.descriptors: []}
    paper: {arousal/pearson: 0.524, arousal/mae: 0.124, valence/pearson: 0.576, valence/mae: 0.129}
  - name: Mel + MFCC
    settings: {model.network.descriptors: [mfcc]}
    paper: {arousal/pearson: 0.651, arousal/mae: 0.114, valence/pearson: 0.656, valence/mae: 0.118}
  - name: Mel + descriptors
    paper: {arousal/pearson: 0.673, arousal/mae: 0.106, valence/pearson: 0.71, valence/mae: 0.108}
  - name: Descriptors alone
    settings: {model.network.backbone: none}
