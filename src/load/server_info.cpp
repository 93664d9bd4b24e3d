#include "load/server_info.h"

#include "base/json.h"
#include "base/text.h"
#include "load/fetch.h"

namespace onpar::load {

Result<ServerInfo> ask_server(const Options& options, const Host& host, const std::function<bool()>& is_stopped) {
  const Endpoint& endpoint = options.endpoint;
  const Redactor redact(options.key, endpoint.address, options.extra_body);
  const auto patience =
      std::chrono::milliseconds(std::lround(std::min({options.timeout_ms, options.stall_ms, 10'000.0})));
  const auto get = [&](std::string path) {
    Address address = endpoint.address;
    address.path = std::move(path);
    return fetch(host, request_text(address, options.key, ""), patience, is_stopped);
  };

  const Fetched listing = get(endpoint.base + "/models");
  if (listing.failure == Failure::refused || listing.failure == Failure::unreachable ||
      listing.failure == Failure::tls) {
    return error("cannot connect to {}: {}. {}", endpoint.address.origin(), redact(listing.detail),
                 listing.failure != Failure::tls           ? "Check the URL, and that the server is up"
                 : contains(listing.detail, "certificate") ? "If you trust its issuer, name that with --ca-file"
                                                           : "If the server speaks plain HTTP, use http://");
  }
  ServerInfo info{.resets = listing.failure == Failure::reset};
  const Json models = parse_json(listing.body).value_or(Json());
  for (const Json& model : array_at(models, "data")) {
    const std::string name = text_at(model, "id");
    info.lists_model = info.lists_model || name == options.model;
    if (info.models.size() < 100 && !name.empty()) info.models.push_back(shortened(redact(name), 120));
    const std::string owner = text_at(model, "owned_by");
    if (owner == "vllm" || owner == "sglang" || owner == "tensorrt_llm" || owner == "llamacpp") info.software = owner;
  }
  if (info.software.empty() || info.software == "sglang" || !endpoint.base.ends_with("/v1")) return info;

  const bool is_llama = info.software == "llamacpp";
  const Fetched page = get(endpoint.base.substr(0, endpoint.base.rfind('/')) + (is_llama ? "/props" : "/version"));
  const std::string version = text_at(parse_json(page.body).value_or(Json()), is_llama ? "build_info" : "version");
  if (!version.empty()) info.software += " " + shortened(redact(version), 40);
  return info;
}

}  // namespace onpar::load
