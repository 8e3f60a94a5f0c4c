#include "serve/network/grpc_server.h"

#include <grpc/grpc.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <charconv>
#include <map>
#include <thread>

#include "base/fail.h"
#include "serve/protocol/grpc_messages.h"

namespace tenon::serve {
namespace {

/// One call, which deletes itself when gRPC is done with it.
class GrpcCall final : public grpc::ServerGenericBidiReactor {
 public:
  GrpcCall(grpc::GenericCallbackServerContext& context, const GrpcOptions& options,
           Services& services, std::atomic<int64_t>& open_calls)
      : context_(context),
        options_(options),
        services_(services),
        open_calls_(open_calls),
        method_(find_grpc_method(context.method())) {
    ++open_calls_;
    if (method_) {
      StartRead(&buffer_);
    } else {
      Finish({grpc::StatusCode::UNIMPLEMENTED, "the server has no such method"});
    }
  }

  void OnReadDone(bool has_request) override {
    try {
      require(has_request, "the call has no request");
      take_request();
      if (method_ == GrpcMethod::kReloadConfig) return reload();
      if (method_ == GrpcMethod::kGetModelStatus || method_ == GrpcMethod::kGetModelMetadata) {
        return reply(
            {.body = answer_grpc_query(*method_, request_, services_.store, small_request())});
      }
      submit();
    } catch (const std::exception&) {
      reply({current_status()});
    }
  }

  void OnCancel() override { is_cancelled_ = true; }

  void OnDone() override {
    --open_calls_;
    delete this;
  }

 private:
  /// For the requests that are decoded on gRPC's own threads.
  static ProtocolOptions small_request() { return {.max_request_bytes = 4 << 20}; }

  void take_request() {
    std::vector<grpc::Slice> slices;
    require(buffer_.Dump(&slices).ok(), "the request cannot be read");
    request_.reserve(buffer_.Length());
    for (const grpc::Slice& slice : slices) {
      request_.append(reinterpret_cast<const char*>(slice.begin()), slice.size());
    }
    buffer_.Clear();
  }

  void reload() {
    if (!options_.allows_remote_reload && !is_local_peer(context_.peer())) {
      fail(Code::kPermissionDenied,
           "a reload can load any path, so it is taken only from the server's own machine; see "
           "--allow_remote_reload");
    }
    services_.store.reconfigure(
        decode_reload_request(request_, small_request()),
        [this](Status status) { reply({std::move(status), reload_response()}); });
  }

  void submit() {
    using SystemClock = std::chrono::system_clock;
    const SystemClock::time_point deadline = context_.deadline();
    const Seconds timeout =
        deadline == SystemClock::time_point::max()
            ? options_.timeout
            : std::min<Seconds>(deadline - SystemClock::now(), std::chrono::years(1));
    const Clock::time_point now = Clock::now();
    services_.dispatcher.submit({
        .model = std::string(peek_model_name(*method_, request_)),
        .api = grpc_method_name(*method_),
        .entrypoint = "GRPC",
        .arrival = now,
        .deadline = after(timeout, now),
        .bytes = std::ssize(request_),
        .decode =
            [this] {
              const auto find = [&](const ModelSpec& spec) { return services_.store.find(spec); };
              return decode_grpc_inference(*method_, request_, find, services_.protocol);
            },
        .is_abandoned = [this] { return is_cancelled_.load(); },
        .reply = [this](Reply outcome) { reply(std::move(outcome)); },
    });
  }

  void reply(Reply outcome) {
    std::string().swap(request_);
    if (!outcome.status.is_ok()) {
      return Finish({static_cast<grpc::StatusCode>(outcome.status.code), outcome.status.message});
    }
    auto* body = new std::string(std::move(outcome.body));
    const grpc::Slice slice(
        body->data(), body->size(), [](void* owner) { delete static_cast<std::string*>(owner); },
        body);
    buffer_ = grpc::ByteBuffer(&slice, 1);
    StartWriteAndFinish(&buffer_, {}, grpc::Status::OK);
  }

  grpc::GenericCallbackServerContext& context_;
  const GrpcOptions& options_;
  Services& services_;
  std::atomic<int64_t>& open_calls_;
  const std::optional<GrpcMethod> method_;
  std::atomic<bool> is_cancelled_ = false;
  grpc::ByteBuffer buffer_;
  std::string request_;
};

std::shared_ptr<grpc::ServerCredentials> credentials_for(const std::optional<TlsConfig>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls->verifies_clients ? GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY
                            : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE);
  options.pem_root_certs = tls->client_authority;
  options.pem_key_cert_pairs.push_back({tls->server_key, tls->server_certificate});
  return grpc::SslServerCredentials(options);
}

void add_channel_arguments(grpc::ServerBuilder& builder, const GrpcOptions& options) {
  std::map<std::string, std::string> arguments{
      // A second server on the same port would otherwise take a share of the calls, unnoticed.
      {GRPC_ARG_ALLOW_REUSEPORT, "0"},
      // gRPC would unzip all of a request before it looked at the size, so the decoder does that.
      {GRPC_ARG_ENABLE_PER_MESSAGE_DECOMPRESSION, "0"}};
  for (const auto& [key, text] : options.channel_arguments) arguments[key] = text;
  for (const auto& [key, text] : arguments) {
    int number = 0;
    const char* const end = text.data() + text.size();
    if (std::from_chars(text.data(), end, number) == std::from_chars_result{end, std::errc()}) {
      builder.AddChannelArgument(key, number);
    } else {
      builder.AddChannelArgument(key, text);
    }
  }
}

}  // namespace

class GrpcServer::Service final : public grpc::CallbackGenericService {
 public:
  Service(GrpcOptions options, Services& services)
      : options_(std::move(options)), services_(services) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::ServerBuilder builder;
    std::string where;
    const auto listen = [&](const std::string& address) {
      builder.AddListeningPort(address, credentials_for(options_.tls));
      where += (where.empty() ? "" : " and ") + address;
    };
    if (options_.port != 0) listen(host_and_port(options_.host, options_.port));
    if (!options_.socket_path.empty()) listen("unix:" + options_.socket_path);
    builder.SetMaxReceiveMessageSize(static_cast<int>(services.protocol.max_request_bytes));
    add_channel_arguments(builder, options_);
    builder.RegisterCallbackGenericService(this);
    server_ = builder.BuildAndStart();
    if (!server_) {
      fail(Code::kUnavailable, "cannot listen for gRPC on {}; the address may be in use{}", where,
           options_.tls ? ", or the key or the certificate may be damaged" : "");
    }
    update_health();
  }

  ~Service() override {
    stop_listening();
    // This also ends the watches of the health service, which never end by themselves.
    while (!has_stopped_) {
      grpc_server_cancel_all_calls(server_->c_server());
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    }
    stopper_.join();
  }

  grpc::ServerGenericBidiReactor* CreateReactor(
      grpc::GenericCallbackServerContext* context) override {
    return new GrpcCall(*context, options_, services_, open_calls_);
  }

  void update_health() {
    const bool is_ready = services_.is_ready();
    if (is_ready == said_ready_) return;
    said_ready_ = is_ready;
    for (const char* name :
         {"", "ModelService", "PredictionService", "tensorflow.serving.ModelService",
          "tensorflow.serving.PredictionService"}) {
      server_->GetHealthCheckService()->SetServingStatus(name, is_ready);
    }
  }

  void stop_listening() {
    if (stopper_.joinable()) return;
    stopper_ = std::thread([this] {
      server_->Shutdown();  // It returns once the last call has ended.
      has_stopped_ = true;
    });
  }

  bool is_busy() const { return open_calls_ > 0; }

 private:
  const GrpcOptions options_;
  Services& services_;
  std::atomic<int64_t> open_calls_ = 0;
  std::optional<bool> said_ready_;
  std::unique_ptr<grpc::Server> server_;
  std::atomic<bool> has_stopped_ = false;
  std::thread stopper_;
};

GrpcServer::GrpcServer(GrpcOptions options, Services& services)
    : service_(std::make_unique<Service>(std::move(options), services)) {}
GrpcServer::~GrpcServer() = default;

void GrpcServer::update_health() { service_->update_health(); }
void GrpcServer::stop_listening() { service_->stop_listening(); }
bool GrpcServer::is_busy() const { return service_->is_busy(); }

}  // namespace tenon::serve
