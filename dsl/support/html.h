// What the tuner's report and the notebooks' views are made of.
#pragma once

#include <string>

namespace heddle::html {

/// Safe as an element's text, and in an attribute with either quote.
std::string escaped(const std::string& text);
std::string number(double value, int decimals = 1);

/// The opening tag of a picture, with a white ground and a font of its own, so that it reads on any
/// page.
std::string start_svg(int width, int height);
/// `anchor` is start, middle or end.
std::string svg_text(double x, double y, const char* anchor, const std::string& text);
std::string svg_line(double x1, double y1, double x2, double y2, const char* style);

constexpr const char* kGrid = "stroke='#e2e6ee'";
constexpr const char* kBest = "stroke='#0b7a52' stroke-width='2'";
constexpr const char* kFloor = "stroke='#7a8294' stroke-dasharray='5 4'";

}  // namespace heddle::html
