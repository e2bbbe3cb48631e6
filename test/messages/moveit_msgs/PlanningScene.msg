RobotState robot_state
bool is_diff
