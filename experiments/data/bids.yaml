defaults:
  - manifest
  - _self_

_target_: emo_ssl.readers.bids.BIDS
root: null  # the folder that holds dataset_description.json
target: trial_type  # a column of events.tsv, participants.tsv or sessions.tsv, or task or session
task: null  # one or a list; needed if the dataset has several
sessions: null  # keep only these, such as [1,2]
events: null  # the event types that are trials; by default all that have a duration. [] takes each file whole
stimulus: null  # the column that names each trial's stimulus; by default stimulus or stim_file
duration_s: null  # seconds, in place of the events' own; next means until the next event
baseline_s: 0  # seconds before each event, for preprocessing.baseline
