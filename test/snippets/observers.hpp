#pragma once

#include <iostream>
#include <string>
#include <vector>

extern std::vector<std::string> files;
void upload(const std::string& file);
