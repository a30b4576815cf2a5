# The class of a clip: kernel ridge regression on the middle layers of Whisper-small and wav2vec 2.0, both frozen.
model:
  class_path: mer.tasks.ClassTask
  init_args:
    classifier: softmax
    refit: true
    network:
      class_path: mer.nn.probe.Probe
      init_args:
        encoders:
          - {name: openai/whisper-small, layers: [3, 4, 5, 6, 7, 8], share: 0.7}
          - {name: facebook/wav2vec2-base-960h, layers: [2, 3, 4, 5], share: 0.3}
        spread: 0.2
        descriptor_share: 0.0
        backbone_share: 0.0
data:
  batch_size: 16
