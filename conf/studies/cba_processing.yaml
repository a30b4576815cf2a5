title: 'CBA, Table 6: data processing'
note: >-
  The paper's figures are on VioMusic, with MAE on a scale of 0 to 1; ours are in the labels' units.
recipe: cba
metrics: [pearson, mae]
settings: {model.network.descriptors: []}
seeds: [0]
variations:
  - name: Raw
    settings: {model.network.views: 0, model.network.standardize: false}
    paper: {arousal/pearson: 0.459, arousal/mae: 0.147, valence/pearson: 0.442, valence/mae: 0.139}
  - name: Augmented
    settings: {model.network.views: 2, model.network.standardize: false}
    paper: {arousal/pearson: 0.527, arousal/mae: 0.139, valence/pearson: 0.498, valence/mae: 0.138}
  - name: Standardised
    settings: {model.network.views: 0, model.network.standardize: true}
    paper: {arousal/pearson: 0.532, arousal/mae: 0.136, valence/pearson: 0.533, valence/mae: 0.133}
  - name: Both
    settings: {model.network.views: 2, model.network.standardize: true}
    paper: {arousal/pearson: 0.612, arousal/mae: 0.12, valence/pearson: 0.599, valence/mae: 0.123}
