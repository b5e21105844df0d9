#include "server/reflection.h"

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "absl/base/no_destructor.h"
#include "absl/log/check.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/descriptor.pb.h"
#include "grpc/reflection/v1/reflection.grpc.pb.h"
#include "grpc/reflection/v1alpha/reflection.grpc.pb.h"

namespace shardplan::server {
namespace {

using google::protobuf::FileDescriptor;
using Request = grpc::reflection::v1::ServerReflectionRequest;
using Response = grpc::reflection::v1::ServerReflectionResponse;

// An encoded FileDescriptorSet in which each file follows its imports.
constexpr char kDescriptorSet[] =
#include "descriptor_set.inc"
    ;

struct Schema {
  Schema() {
    google::protobuf::FileDescriptorSet set;
    CHECK(set.ParseFromString(std::string_view(kDescriptorSet, sizeof(kDescriptorSet) - 1)));
    for (const google::protobuf::FileDescriptorProto& proto : set.file()) {
      const FileDescriptor* file = pool.BuildFile(proto);
      CHECK(file != nullptr);
      for (int i = 0; i < file->service_count(); ++i) {
        services.add_service()->set_name(file->service(i)->full_name());
      }
    }
  }

  google::protobuf::DescriptorPool pool;
  grpc::reflection::v1::ListServiceResponse services;
};

void SetError(grpc::StatusCode code, std::string_view message, Response& response) {
  response.mutable_error_response()->set_error_code(code);
  response.mutable_error_response()->set_error_message(message);
}

void SetFileAndImports(const FileDescriptor* file, Response& response) {
  if (file == nullptr) return SetError(grpc::NOT_FOUND, "no such file or symbol", response);
  std::vector<const FileDescriptor*> files = {file};
  for (size_t next = 0; next < files.size(); ++next) {
    google::protobuf::FileDescriptorProto proto;
    files[next]->CopyTo(&proto);
    files[next]->CopyJsonNameTo(&proto);
    files[next]->CopySourceCodeInfoTo(&proto);
    response.mutable_file_descriptor_response()->add_file_descriptor_proto(
        proto.SerializeAsString());
    for (int i = 0; i < files[next]->dependency_count(); ++i) {
      const FileDescriptor* imported = files[next]->dependency(i);
      if (!std::ranges::contains(files, imported)) files.push_back(imported);
    }
  }
}

// Reads a question, writes its answer, and again until the caller stops.
class Conversation final : public grpc::ServerBidiReactor<Request, Response> {
 public:
  Conversation() { StartRead(&request_); }

  void OnReadDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::OK);
    response_ = Reflect(request_);
    StartWrite(&response_);
  }

  void OnWriteDone(bool ok) override {
    if (!ok) return Finish(grpc::Status::CANCELLED);
    StartRead(&request_);
  }

  void OnDone() override { delete this; }

 private:
  Request request_;
  Response response_;
};

template <typename Protocol>
class ReflectionService final : public Protocol::CallbackService {
 public:
  grpc::ServerBidiReactor<Request, Response>* ServerReflectionInfo(
      grpc::CallbackServerContext* /*context*/) override {
    return new Conversation();
  }
};

}  // namespace

Response Reflect(const Request& request) {
  static const absl::NoDestructor<Schema> schema;
  Response response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  switch (request.message_request_case()) {
    case Request::kListServices:
      *response.mutable_list_services_response() = schema->services;
      break;
    case Request::kFileByFilename:
      SetFileAndImports(schema->pool.FindFileByName(request.file_by_filename()), response);
      break;
    case Request::kFileContainingSymbol:
      SetFileAndImports(schema->pool.FindFileContainingSymbol(request.file_containing_symbol()),
                        response);
      break;
    // The files are all proto3 and define no options, so nothing is extended.
    case Request::kFileContainingExtension:
      SetError(grpc::NOT_FOUND, "no such extension", response);
      break;
    case Request::kAllExtensionNumbersOfType:
      if (schema->pool.FindMessageTypeByName(request.all_extension_numbers_of_type()) == nullptr) {
        SetError(grpc::NOT_FOUND, "no such message", response);
      } else {
        response.mutable_all_extension_numbers_response()->set_base_type_name(
            request.all_extension_numbers_of_type());
      }
      break;
    case Request::MESSAGE_REQUEST_NOT_SET:
      SetError(grpc::INVALID_ARGUMENT, "the request asks nothing", response);
      break;
  }
  return response;
}

std::vector<std::unique_ptr<grpc::Service>> MakeReflectionServices() {
  std::vector<std::unique_ptr<grpc::Service>> services;
  services.push_back(std::make_unique<ReflectionService<grpc::reflection::v1::ServerReflection>>());
  services.push_back(
      std::make_unique<ReflectionService<grpc::reflection::v1alpha::ServerReflection>>());
  return services;
}

}  // namespace shardplan::server
