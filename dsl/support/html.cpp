#include "dsl/support/html.h"

#include <cmath>
#include <iomanip>

#include "runtime/text.h"

namespace heddle::html {

std::string escaped(const std::string& text) {
  std::string out;
  for (const char c : text) {
    switch (c) {
      case '<': out += "&lt;"; break;
      case '>': out += "&gt;"; break;
      case '&': out += "&amp;"; break;
      case '"': out += "&quot;"; break;
      case '\'': out += "&apos;"; break;
      default: out += c;
    }
  }
  return out;
}

std::string number(double value, int decimals) {
  return cat(std::fixed, std::setprecision(decimals), value);
}

std::string start_svg(int width, int height) {
  return cat("<svg role='img' width='", width, "' height='", height, "' viewBox='0 0 ", width, " ",
             height, "' style='max-width:100%;height:auto;background:#fff' ",
             "font-family='sans-serif' font-size='12' fill='#465063'>");
}

std::string svg_text(double x, double y, const char* anchor, const std::string& text) {
  return cat("<text text-anchor='", anchor, "' x='", std::round(x), "' y='", std::round(y), "'>",
             escaped(text), "</text>");
}

std::string svg_line(double x1, double y1, double x2, double y2, const char* style) {
  return cat("<line ", style, " x1='", std::round(x1), "' y1='", std::round(y1), "' x2='",
             std::round(x2), "' y2='", std::round(y2), "'/>");
}

}  // namespace heddle::html
