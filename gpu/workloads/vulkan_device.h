// A Vulkan device without a window, with an image to draw into and a buffer that the host can read.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan.h>

#define CHECK(call)                                    \
  do {                                                 \
    VkResult result_ = (call);                         \
    if (result_ < 0) {                                 \
      fprintf(stderr, "%s gave %d\n", #call, result_); \
      exit(1);                                         \
    }                                                  \
  } while (0)
// The address of a struct that lives to the end of the block.
#define INFO(type, tag, ...) (&(type){.sType = VK_STRUCTURE_TYPE_##tag, __VA_ARGS__})

static const VkFormat FORMAT = VK_FORMAT_R8G8B8A8_UNORM;
static VkInstance instance;
static VkPhysicalDevice physical;
static VkPhysicalDeviceProperties properties;
static VkDevice device;
static VkQueue queue;
static VkCommandPool pool;
static VkFence fence;
static VkImage image;
static VkImageView view;
static VkBuffer buffer;
static VkDeviceMemory image_memory, buffer_memory;
static uint32_t side;
static PFN_vkCmdBeginDebugUtilsLabelEXT cmd_begin_label;
static PFN_vkCmdEndDebugUtilsLabelEXT end_label;

static void begin_label(VkCommandBuffer commands, const char* text) {
  cmd_begin_label(commands, INFO(VkDebugUtilsLabelEXT, DEBUG_UTILS_LABEL_EXT, .pLabelName = text));
}

static VkDeviceMemory allocate(VkMemoryRequirements needs, VkMemoryPropertyFlags flags) {
  VkPhysicalDeviceMemoryProperties memory;
  vkGetPhysicalDeviceMemoryProperties(physical, &memory);
  uint32_t type = 0;
  while (!(needs.memoryTypeBits >> type & 1) || (memory.memoryTypes[type].propertyFlags & flags) != flags) type++;
  VkDeviceMemory allocation;
  CHECK(vkAllocateMemory(
      device, INFO(VkMemoryAllocateInfo, MEMORY_ALLOCATE_INFO, .allocationSize = needs.size, .memoryTypeIndex = type),
      NULL, &allocation));
  return allocation;
}

// Opens the first GPU, or else the software renderer.
static void open_device(uint32_t version, const void* features, uint32_t image_side) {
  const char* extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
  CHECK(vkCreateInstance(INFO(VkInstanceCreateInfo, INSTANCE_CREATE_INFO,
                              .pApplicationInfo = INFO(VkApplicationInfo, APPLICATION_INFO, .apiVersion = version),
                              .enabledExtensionCount = 1, .ppEnabledExtensionNames = &extension),
                         NULL, &instance));
  VkPhysicalDevice all[16];
  uint32_t count = 16;
  CHECK(vkEnumeratePhysicalDevices(instance, &count, all));
  for (uint32_t index = 0; index < count && (!physical || properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU);
       index++)
    vkGetPhysicalDeviceProperties(physical = all[index], &properties);
  cmd_begin_label = (PFN_vkCmdBeginDebugUtilsLabelEXT)vkGetInstanceProcAddr(instance, "vkCmdBeginDebugUtilsLabelEXT");
  end_label = (PFN_vkCmdEndDebugUtilsLabelEXT)vkGetInstanceProcAddr(instance, "vkCmdEndDebugUtilsLabelEXT");

  CHECK(vkCreateDevice(physical,
                       INFO(VkDeviceCreateInfo, DEVICE_CREATE_INFO, .pNext = features, .queueCreateInfoCount = 1,
                            .pQueueCreateInfos = INFO(VkDeviceQueueCreateInfo, DEVICE_QUEUE_CREATE_INFO,
                                                      .queueCount = 1, .pQueuePriorities = &(float){1})),
                       NULL, &device));
  vkGetDeviceQueue(device, 0, 0, &queue);
  CHECK(vkCreateCommandPool(
      device,
      INFO(VkCommandPoolCreateInfo, COMMAND_POOL_CREATE_INFO, .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT),
      NULL, &pool));
  CHECK(vkCreateFence(device, INFO(VkFenceCreateInfo, FENCE_CREATE_INFO), NULL, &fence));

  side = image_side;
  VkMemoryRequirements needs;
  CHECK(vkCreateImage(device,
                      INFO(VkImageCreateInfo, IMAGE_CREATE_INFO, .imageType = VK_IMAGE_TYPE_2D, .format = FORMAT,
                           .extent = {side, side, 1}, .mipLevels = 1, .arrayLayers = 2, .samples = 1,
                           .usage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT |
                                    VK_IMAGE_USAGE_TRANSFER_DST_BIT),
                      NULL, &image));
  vkGetImageMemoryRequirements(device, image, &needs);
  CHECK(vkBindImageMemory(device, image, image_memory = allocate(needs, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT), 0));
  CHECK(vkCreateImageView(
      device,
      INFO(VkImageViewCreateInfo, IMAGE_VIEW_CREATE_INFO, .image = image, .viewType = VK_IMAGE_VIEW_TYPE_2D_ARRAY,
           .format = FORMAT, .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 2}),
      NULL, &view));
  CHECK(vkCreateBuffer(
      device,
      INFO(VkBufferCreateInfo, BUFFER_CREATE_INFO, .size = 4 * side * side, .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT),
      NULL, &buffer));
  vkGetBufferMemoryRequirements(device, buffer, &needs);
  buffer_memory = allocate(needs, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
  CHECK(vkBindBufferMemory(device, buffer, buffer_memory, 0));
}

static void close_device(void) {
  CHECK(vkDeviceWaitIdle(device));
  vkDestroyBuffer(device, buffer, NULL);
  vkDestroyImageView(device, view, NULL);
  vkDestroyImage(device, image, NULL);
  vkFreeMemory(device, buffer_memory, NULL);
  vkFreeMemory(device, image_memory, NULL);
  vkDestroyFence(device, fence, NULL);
  vkDestroyCommandPool(device, pool, NULL);
  vkDestroyDevice(device, NULL);
  vkDestroyInstance(instance, NULL);
}

static VkCommandBuffer new_commands(VkCommandBufferLevel level) {
  VkCommandBuffer commands;
  CHECK(vkAllocateCommandBuffers(device,
                                 INFO(VkCommandBufferAllocateInfo, COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = pool,
                                      .level = level, .commandBufferCount = 1),
                                 &commands));
  return commands;
}

static VkCommandBuffer begin(VkCommandBuffer commands, VkCommandBufferUsageFlags flags) {
  CHECK(vkBeginCommandBuffer(commands, INFO(VkCommandBufferBeginInfo, COMMAND_BUFFER_BEGIN_INFO, .flags = flags)));
  return commands;
}

// Waits for all earlier commands, and changes the layout of an image.
static void barrier(VkCommandBuffer commands, VkImage of, VkImageLayout from, VkImageLayout to) {
  vkCmdPipelineBarrier(
      commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 0, NULL, 1,
      INFO(VkImageMemoryBarrier, IMAGE_MEMORY_BARRIER, .srcAccessMask = VK_ACCESS_MEMORY_WRITE_BIT,
           .dstAccessMask = VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT, .oldLayout = from, .newLayout = to,
           .image = of, .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, VK_REMAINING_ARRAY_LAYERS}));
}

// Fills the image with a shade of red, whatever it held.
static void clear(VkCommandBuffer commands, float red) {
  barrier(commands, image, VK_IMAGE_LAYOUT_UNDEFINED, VK_IMAGE_LAYOUT_GENERAL);
  vkCmdClearColorImage(commands, image, VK_IMAGE_LAYOUT_GENERAL, &(VkClearColorValue){{red, 0, 0, 1}}, 1,
                       &(VkImageSubresourceRange){VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 2});
}

static void copy_to_host(VkCommandBuffer commands) {
  barrier(commands, image, VK_IMAGE_LAYOUT_GENERAL, VK_IMAGE_LAYOUT_GENERAL);
  vkCmdCopyImageToBuffer(
      commands, image, VK_IMAGE_LAYOUT_GENERAL, buffer, 1,
      &(VkBufferImageCopy){.imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1}, .imageExtent = {side, side, 1}});
}

static void submit_and_wait(uint32_t count, const VkCommandBuffer* commands) {
  CHECK(vkQueueSubmit(
      queue, 1, INFO(VkSubmitInfo, SUBMIT_INFO, .commandBufferCount = count, .pCommandBuffers = commands), fence));
  CHECK(vkWaitForFences(device, 1, &fence, VK_TRUE, UINT64_MAX));
  CHECK(vkResetFences(device, 1, &fence));
}

static unsigned checksum(void) {
  unsigned *pixels, sum = 0;
  CHECK(vkMapMemory(device, buffer_memory, 0, VK_WHOLE_SIZE, 0, (void**)&pixels));
  for (uint32_t index = 0; index < side * side; index += 61) sum = sum * 31 + pixels[index];
  vkUnmapMemory(device, buffer_memory);
  return sum;
}
