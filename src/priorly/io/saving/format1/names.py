"""What format 2 calls the classes and fields that format 1 called otherwise."""

# By the estimator that holds it, and its old name.
RECORDS = {
    ("BlockModel", "Graph"): "EdgeList",
    ("DictionaryLearning", "Moments"): "CodeMoments",
    ("DictionaryLearning", "Rates"): "InclusionPosterior",
    ("GaussianMixture", "Paired"): "ConjugateColumn",
    ("GaussianMixture", "Shares"): "WeightPrior",
    ("GaussianMixture", "Tally"): "ClusterStatistics",
    ("GaussianProcessClassifier", "Conditioned"): "ConditionalPosterior",
    ("GaussianProcessClassifier", "Labels"): "BinaryLabels",
    ("GaussianProcessClassifier", "Prior"): "Hyperprior",
    ("GaussianProcessRegressor", "Conditioned"): "ConditionalPosterior",
    ("GaussianProcessRegressor", "Labels"): "BinaryLabels",
    ("GaussianProcessRegressor", "Prior"): "Hyperprior",
    ("HiddenMarkovModel", "Chain"): "HiddenChain",
    ("HiddenMarkovModel", "Paired"): "ConjugateColumn",
    ("HiddenMarkovModel", "Tally"): "ClusterStatistics",
    ("Mixture", "Paired"): "ConjugateColumn",
    ("Mixture", "Shares"): "WeightPrior",
    ("Mixture", "Tally"): "ClusterStatistics",
    ("NaiveBayes", "Spread"): "GaussianFeature",
    ("NaiveBayes", "Tally"): "CountFeature",
    ("SparseRegression", "Posterior"): "SparsePosterior",
    ("StateSpaceModel", "Parts"): "Components",
}
# By the new name of the class or estimator: each field's old name and its new one.
FIELDS = {
    "BayesianNetwork": {"lost_": "missing_counts_"},
    "BlockModel": {"size_chances_": "size_probabilities_"},
    "Clusters": {"tally": "totals"},
    "DiagonalGaussian": {"blur": "rounding_variance", "learns": "learns_prior"},
    "Dictionary": {"uses": "inclusion", "slabs": "slab_variances"},
    "DictionaryLearning": {"size_chances_": "size_probabilities_"},
    "FactorAnalysis": {"size_chances_": "size_probabilities_", "had_gaps_": "had_missing_"},
    "Factors": {
        "doubts": "loading_covariances",
        "point": "point_estimate",
        "least": "least_variance",
    },
    "FullGaussian": {"blur": "rounding_variance", "learns": "learns_prior"},
    "GaussianMixture": {"size_chances_": "size_probabilities_", "widening_": "variance_inflation_"},
    "GaussianProcessClassifier": {"owners_": "point_indices_"},
    "GaussianProcessRegressor": {"owners_": "point_indices_"},
    "HiddenChain": {"tally": "totals", "moves": "transitions"},
    "HiddenMarkovModel": {
        "widening_": "variance_inflation_",
        "size_chances_": "size_probabilities_",
    },
    "Hyperprior": {"spreads": "log_sds"},
    "InclusionPosterior": {"slabs": "slab_variances"},
    "Lexicon": {"loose_source": "unaligned_source", "loose_target": "unaligned_target"},
    "Measurements": {"freedom": "dof"},
    "Mixture": {"size_chances_": "size_probabilities_", "widening_": "variance_inflation_"},
    "NGrams": {"log_chances": "log_probabilities", "log_rests": "log_backoffs"},
    "PCA": {"size_chances_": "size_probabilities_", "had_gaps_": "had_missing_"},
    "PoseGraph": {"believed_": "inliers_", "freedom_": "dof_"},
    "Process": {"peak": "mode", "spread": "covariance_root"},
    "SparsePosterior": {"spreads": "column_sds"},
    "StateSpaceModel": {"parts_": "structure_", "points_": "parameter_draws_"},
    "TopicModel": {"widening_": "variance_inflation_"},
    "Warped": {"bent": "warped_columns"},
}

# What each estimator learned. Any other attribute in a file is one that its user added.
STATE = {
    "BayesianNetwork": ("counts_ data_digest_ diagnostics_ entropy_ lost_ n_rows_ network_ seed_"),
    "BlockModel": (
        "bound_ data_digest_ diagnostics_ graph_ memberships_ n_components_ n_rows_ seed_ "
        "size_chances_"
    ),
    "Conjugate": (
        "categories_ chosen_prior_ diagnostics_ family_ fingerprint_ forgetting_ groups_ "
        "n_missing_ n_rows_ prior_draws_ statistics_"
    ),
    "DictionaryLearning": (
        "diagnostics_ dictionary_ feature_names_in_ moments_ n_components_ n_features_in_ "
        "n_iter_ n_rows_ rates_ seed_ size_chances_ unit_"
    ),
    "FactorAnalysis": (
        "bound_ centre_ data_digest_ diagnostics_ factors_ feature_names_in_ had_gaps_ "
        "n_components_ n_features_in_ n_iter_ n_rows_ scatter_ size_chances_ unit_"
    ),
    "GaussianMixture": (
        "averaged_ clusters_ data_digest_ diagnostics_ feature_names_in_ n_components_ "
        "n_features_in_ n_iter_ n_rows_ partitions_ seed_ size_chances_ widening_"
    ),
    "GaussianProcessClassifier": (
        "centres_ classes_ codes_ data_digest_ diagnostics_ feature_names_in_ jitter_ "
        "n_features_in_ n_iter_ n_rows_ owners_ posterior_ processes_ scales_ weights_"
    ),
    "GaussianProcessRegressor": (
        "centres_ data_digest_ diagnostics_ feature_names_in_ jitter_ levels_ n_features_in_ "
        "n_iter_ n_rows_ outputs_ owners_ posterior_ processes_ responses_ scales_ tabular_ "
        "units_ weights_"
    ),
    "HiddenMarkovModel": (
        "chain_ columns_ data_digest_ diagnostics_ n_rows_ seed_ size_chances_ widening_"
    ),
    "LinearRegression": (
        "data_digest_ diagnostics_ feature_names_in_ fitted_ n_features_in_ n_rows_"
    ),
    "LogisticRegression": (
        "classes_ data_digest_ diagnostics_ feature_names_in_ fitted_ n_features_in_ n_rows_"
    ),
    "Mixture": (
        "clusters_ columns_ data_digest_ diagnostics_ n_components_ n_iter_ n_rows_ seed_ "
        "size_chances_ widening_"
    ),
    "Model": ("data_digest_ diagnostics_ errors_ limits_ n_iter_ n_rows_ posterior_ seed_ title_"),
    "NaiveBayes": (
        "calibration_ class_counts_ classes_ diagnostics_ features_ held_out_ kind_ n_rows_"
    ),
    "PCA": (
        "bound_ centre_ data_digest_ diagnostics_ factors_ feature_names_in_ had_gaps_ "
        "n_components_ n_features_in_ n_iter_ n_rows_ scatter_ size_chances_ unit_"
    ),
    "PoissonRegression": (
        "data_digest_ diagnostics_ feature_names_in_ fitted_ n_features_in_ n_rows_"
    ),
    "PoseGraph": (
        "believed_ chi_square_ covariances_ diagnostics_ freedom_ graph_ log_odds_false_ "
        "mode_ n_rows_"
    ),
    "Recommender": (
        "centre_ columns_ diagnostics_ item_draws_ items_ n_rows_ noise_ noise_priors_ "
        "posterior_ scale_ seen_ starts_ user_draws_ user_lines_ user_priors_ users_"
    ),
    "Regression": ("classes_ data_digest_ design_ diagnostics_ fitted_ n_missing_ n_rows_"),
    "SparseRegression": (
        "bound_ classes_ columns_ credible_sets_ data_digest_ design_ diagnostics_ "
        "feature_names_in_ fitted_ inclusion_probabilities_ kept_ n_features_in_ n_iter_ "
        "n_missing_ n_rows_"
    ),
    "SpeechRecogniser": ("classes_ counts_ diagnostics_ models_ n_rows_ pause_"),
    "StateSpaceModel": (
        "X_ calendar_ centres_ data_digest_ diagnostics_ evidence_ n_rows_ parts_ points_ "
        "posterior_ seed_ units_ y_"
    ),
    "TopicModel": (
        "alpha_ beta_ counts_ diagnostics_ left_out_ n_components_ n_rows_ vocabulary_ widening_"
    ),
    "Translator": (
        "diagnostics_ language_ lexicon_ n_left_out_ n_rows_ phrases_ source_words_ target_words_"
    ),
}
