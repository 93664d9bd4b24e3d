onpar_folder(USES base system hardware result joblog fabric node recording certificate report diagnose record bench)
