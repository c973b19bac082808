add_library(echelon_sim STATIC report/plan_report.cpp report/table.cpp)
target_link_libraries(echelon_sim PUBLIC echelon_scheduler PRIVATE nlohmann_json::nlohmann_json)
