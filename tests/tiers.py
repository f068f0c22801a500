"""The tiers of tests.

Only `pytest -m slow` runs the long simulations, and further cases of tests that keep a case in the
usual run. `pytest -m quick` runs a few files that between them reach each layer.
"""

import re

# In the suites that every model goes through, these take most of the time and are no default.
_COSTLY = "BaggingPU|ElkanNoto|NonNegativePU|BoostedSAR|SAREM|[SXR]Learner|DRLearner|CoTraining"
_PATTERNS = rf"""
(every_estimator|bad_input|invariance|sklearn_checks).*\[({_COSTLY})\b
threads_do_not_matter_and_the_input.*\[(?!AutoUplift|UpliftBoost|TwoModel|LinearSAR)
scikit_learns_checks\[(?!TwoModel|LinearSAR|UnderreportedUplift)
(table_libraries_agree|wide_sparse_input_stays_sparse)\[(?!TwoModel|LinearSAR)
test_cluster.*(memory\[(?!two-model|linear-sar)|effects_and_metrics|hidden_positives|other_partitions)
test_cluster.*(scheduler\[4000|the one that steers)
test_large_files.*(whole_rows|several_arms|other_methods|of_memory\[(?!two-model|auto\]))
test_examples_run\[tutorial
wrong_value_or_array_is_refused_or_harmless\[format-[12]
random_spellings_give_the_true_score_or_a_refusal\[(?![0-3]\])
test_real_files.*(without_evidence|adult_with|nhanes)
fit_then_score\[(?!two-model)
test_demo\[pu
test_pu\[labelling[1-9]
spark_gives_the_predictions_of_memory
any_classifier_copes_with_unequal_arms
no_advice_covers_people_outside_the_overlap\[True
intervals_cover_under_confounding\[(?!hajek)
test_uplift_metrics.*intervals_cover\[(?!equal)
intervals_cover_under_every_simulated_kind|bands_cover_the_true_curve|audited_intervals_cover
a_small_arm_that_met_few_events_shows_no_pattern|a_constant_effect_gives_even_p_values
errors_equal_the_real_spread|leaves_found_in_noise_still_cover|the_priors_interval_covers
from_one_sample_and_from_two|weak_features_give_a_range|the_class_and_the_propensity
the_verdict_on_a_models_own_data|stratified_audits_cover_the_count|two_rounds_of_audit
boosting_as_a_base_learner_of_pu|a_sharp_rule_is_not_swapped
"""
is_slow = re.compile("|".join(_PATTERNS.strip().splitlines())).search

_QUICK_FILES = """
dense_engines display docstrings drift estimands file_rows forks golden linear model_files
model_selection money new_objective nuisances parquet planning plots policy_tree pu_metrics
stored_values tables terms_engine threads wording
"""
is_quick = re.compile(rf"test_({'|'.join(_QUICK_FILES.split())})\.py").search
